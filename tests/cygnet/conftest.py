"""Fixtures that the tests of the `cygnet` package share."""

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.execution.workers import Workers
from cygnet.pipeline.rollout import TrainedArtifacts


@pytest.fixture(scope="session")
def reranker(small_run):
    """Return the device model of `small_run`, so that other scenarios can skip its training."""
    artifacts = TrainedArtifacts.get_or_create(small_run.scenario, Workers.start(workers=1))
    return artifacts.models["device"].device


@pytest.fixture
def make_revenue_run(tmp_path):
    """Return a function that analyzes a log whose primary metric is revenue.

    The function takes each treatment's (revenue, latency) multipliers over the control, "a".
    Latency is a guardrail. All arms have the same noise, so each lift is exact.
    """

    def analyze_log(multipliers_by_arm):
        control_values = np.random.default_rng(0).normal(100, 0.2, (500, 2))
        log = pd.concat(
            pd.DataFrame(control_values * multipliers, columns=["revenue", "latency"]).assign(
                arm=arm
            )
            for arm, multipliers in ({"a": (1, 1)} | multipliers_by_arm).items()
        )
        log["user"] = range(len(log))
        return cygnet.analyze(log, "a", primary="revenue", guardrails=["-latency"], out=tmp_path)

    return analyze_log
