"""Gain and latency in an arm's full rollout, by network class, phone class and hour of the day."""

import numpy as np
import pandas as pd

from cloud.serving.latency import get_device_inference_ms
from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.experiment_data import (
    HOUR_OF_DAY,
    SEGMENT_PREFIX,
    ExperimentData,
    select_rows,
)
from cygnet.analysis.reports.latency import GroupLatency
from scenarios.schema import Scenario


def compute_latency_breakdown(
    experiment: ExperimentData, control: str, arm: str
) -> tuple[GroupLatency, ...]:
    """Return one row for each group, from the first replicate of a simulation."""
    assert experiment.scenario is not None
    scenario = experiment.scenario.select_arm(arm)
    sessions = experiment.sessions.get_reader("truth", arm)
    weights = experiment.get_session_weights(sessions)
    rows = []
    for by, p99_by_group in _compute_worst_p99(experiment, scenario, arm).items():
        groups = experiment.list_groups(by)
        if by == HOUR_OF_DAY:
            group_indices = experiment.get_group_indices(by, sessions)
        else:
            segment_codes = experiment.users[SEGMENT_PREFIX + by].cat.codes.to_numpy()
            group_indices = segment_codes[sessions("user")]
        timeouts, requests, refreshes, decisions = (
            np.bincount(group_indices, weights * sessions(column), len(groups))
            for column in ("timeouts", "cloud_requests", "refreshes", "decisions")
        )
        gains = compute_true_lifts(experiment, "clicks_per_user", by, control, arm).to_list()
        rows += [
            GroupLatency(
                by=by,
                group=group,
                gain=gains[index],
                refresh_rate=refreshes[index] / decisions[index] if decisions[index] else None,
                timeout_rate=timeouts[index] / requests[index] if requests[index] else None,
                p99_ms=p99_by_group.dropna().get(group),
                limit_ms=scenario.fleet.max_p99_ms_by_class.get(group),
            )
            for index, group in enumerate(groups)
        ]
    return tuple(rows)


def _compute_worst_p99(
    experiment: ExperimentData, scenario: Scenario, arm: str
) -> dict[str, pd.Series]:
    """Return, by slice, each group's p99 latency in its worst hour that has traffic."""
    hours = select_rows(experiment.hours, "truth", arm)
    hours = hours[hours["requests_per_s"] > 0]
    latencies = select_rows(experiment.latencies, "truth", arm)
    latencies = latencies[latencies["hour"].isin(hours["hour"])]
    hour_of_day = hours["hour"].map(lambda hour: f"{hour % 24:02}:00")
    return {
        "network": latencies.groupby("network", observed=True)["p99_ms"].max(),
        "phone": pd.Series(get_device_inference_ms(scenario)) + hours["p99_ms"].max(),
        HOUR_OF_DAY: hours.groupby(hour_of_day)["p99_ms"].max(),
    }
