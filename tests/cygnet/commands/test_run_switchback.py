"""`run` with a simulated switchback."""

import numpy as np
import pytest

import cygnet
from scenarios.loader import load_scenario
from sim.switchback import SwitchbackSchedule

SCENARIO = {
    "design": "switchback",
    "replicates": 1,
    "days": 6,
    "users": {"count": 2_500},
    "switchback": {"period_minutes": 120},
    "engine": {"window_minutes": 120},
    "arms": {"a": {"cloud": "default"}, "b": {"cloud": "oracle"}},
}


def test_schedule_balances_the_arms_within_each_time_of_day():
    schedule = SwitchbackSchedule.from_scenario(load_scenario(SCENARIO))
    arms_by_day = schedule.arm_indices.reshape(6, 12)
    assert (arms_by_day.sum(axis=0) == 3).all()
    assert 2 < arms_by_day[0].sum() < 10


def test_analyzing_the_written_log_reproduces_the_lift(tmp_path):
    run = cygnet.run(SCENARIO, log=tmp_path / "log.parquet", out=tmp_path, workers=1)
    log_report = cygnet.analyze(tmp_path / "log.parquet", "a", out=tmp_path).report
    arm = run.report.arms["b"]
    logged_arm = log_report.arms["b"]
    assert log_report.unit == "period"
    assert (logged_arm.users, logged_arm.impressions) == (36, arm.impressions)
    assert logged_arm.lift.value == pytest.approx(arm.lift.value)
    assert logged_arm.lift.low == pytest.approx(arm.lift.low)
    assert arm.lift.low < arm.true_lift.value < arm.lift.high
    clicks = arm.metrics["clicks_per_user"]
    assert clicks.value == pytest.approx(clicks.true_value, rel=0.1)

    sessions = run.sessions.query("view == 'split'").sort_values(["user", "start_s"])
    is_same_user = sessions.user.diff() == 0
    assert (sessions.start_s >= sessions.end_s.shift())[is_same_user].all()
    assert sessions.groupby("user").arm.nunique().mean() > 1.5
    cygnet.open_run(run.path).only("network", "wifi").print()


def test_switchback_detects_overload_that_a_split_test_hides(tmp_path):
    overload_changes = {
        "days": 8,
        "fleet.gpus": 4,
        "incidents": [{"start_hour": 10, "hours": 4, "daily": True, "gpus_lost": 2}],
        "arms": {policy: {"cloud": "default", "policy": policy} for policy in ("cloud", "refresh")},
        "training": {"warmup_users": 200, "warmup_days": 3},
        "cuped_days": 0,
    }

    def simulate_treatment(design_changes):
        run = cygnet.run(SCENARIO, overload_changes | design_changes, out=tmp_path, workers=1)
        return run.report.arms["refresh"]

    switchback_arm = simulate_treatment({})
    split_arm = simulate_treatment({"design": "split", "switchback": {}})
    true_lift = switchback_arm.true_clicks_lift.value
    lift = switchback_arm.clicks_lift
    assert lift.low < true_lift < lift.high < 0
    assert switchback_arm.metrics["clicks_per_user"].cuped_lift.error < lift.error / 2
    assert true_lift < split_arm.clicks_lift.low
    assert np.isclose(split_arm.true_clicks_lift.value, true_lift)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"switchback.period_minutes": 50}, "divide 1,440"),
        ({"arms.a.share": 0.9}, "Remove the shares"),
        ({"design": "split"}, "has no effect"),
    ],
)
def test_inconsistent_switchback_settings_are_rejected(changes, message):
    with pytest.raises(cygnet.InputError, match=message):
        load_scenario(SCENARIO, changes)
