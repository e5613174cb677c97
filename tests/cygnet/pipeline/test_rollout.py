"""Shortcuts of the rollouts, against simulations that do not take them."""

import pandas as pd
import pytest

import cygnet
from cygnet.pipeline import rollout


def read_sorted_sessions(run):
    return run.sessions.sort_values(["view", "arm", "user", "start_s"], ignore_index=True)


def test_wide_window_does_not_change_an_arm_without_refreshes(small_run, tmp_path, monkeypatch):
    changes = {
        "arms": {"cloud": {"policy": "cloud"}, "device": {"policy": "device"}},
        "users.count": 200,
        "cuped_days": 0,
        "incidents": [{"start_hour": 11.3, "hours": 2, "gpus_lost": 7}],
    }
    actual = cygnet.run(small_run.scenario, changes, out=tmp_path, workers=1)
    monkeypatch.setattr(rollout, "_is_window_independent", lambda *_: False)
    expected = cygnet.run(small_run.scenario, changes, out=tmp_path, workers=1)
    assert expected.sessions["timeouts"].sum() > 20
    pd.testing.assert_frame_equal(read_sorted_sessions(actual), read_sorted_sessions(expected))
    pd.testing.assert_frame_equal(actual.hours, expected.hours)


@pytest.mark.parametrize("fleet", [{"row_ms": 0.3}, {"service_ms": {1: 30, 8: 90}}])
def test_service_times_change_latency_and_train_nothing(fleet, small_run, tmp_path):
    stages = set()
    changes = {"fleet": fleet, "users.count": 50, "days": 1, "cuped_days": 0}
    run = cygnet.replay(
        small_run, changes, out=tmp_path, workers=1, progress=lambda stage, *_: stages.add(stage)
    )
    assert "Simulating the test" in stages
    assert not any(stage.startswith("Training") or "randomized" in stage for stage in stages)
    p50_ms, original_p50_ms = (
        each.report.arms["meta"].true_service.p50_ms for each in (run, small_run)
    )
    assert p50_ms > original_p50_ms + 5
