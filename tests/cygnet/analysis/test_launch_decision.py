"""The choice of the arm to ship."""

import json

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.analysis.reports.verdicts import DecisionReason, LaunchBlocker

SMALL_SCENARIO = {"replicates": 1, "days": 1, "cuped_days": 0, "users": {"count": 2_000}}


@pytest.mark.parametrize(
    ("multipliers_by_arm", "reason", "shipped_arm", "alternatives", "violating_arms"),
    [
        ({"b": (1.1, 1), "c": (1.3, 1)}, DecisionReason.SHIP, "c", [], []),
        ({"b": (1.3, 1), "c": (1.3001, 1)}, DecisionReason.SHIP, "c", ["b"], []),
        ({"b": (1.1, 1), "c": (1.3, 1.2)}, DecisionReason.SHIP, "b", [], ["c"]),
        ({"b": (1.1, 1.2)}, DecisionReason.INCONCLUSIVE, None, [], ["b"]),
        ({"b": (0.9, 1)}, DecisionReason.ALL_WORSE, None, [], []),
        ({"b": (0.9995, 1)}, DecisionReason.NO_RELEVANT_GAIN, None, [], []),
    ],
)
def test_best_arm_without_a_violated_guardrail_is_shipped(
    multipliers_by_arm, reason, shipped_arm, alternatives, violating_arms, make_revenue_run
):
    run = make_revenue_run(multipliers_by_arm)
    answer = json.loads(run.to_json())["answer"]
    assert answer["reason_code"] == reason
    assert answer["arm"] == shipped_arm
    assert answer["alternatives"] == alternatives
    for name, arm in run.report.treatment_arms.items():
        assert arm.verdict.violated_guardrails == (("latency",) if name in violating_arms else ())


def test_oracle_and_arm_over_the_p99_limit_are_not_shipped(tmp_path):
    arms = {
        "random": {"cloud": "random"},
        "slow": {"cloud": "default", "fleet": {"batch_ms": 300}},
        "oracle": {"cloud": "oracle"},
    }
    scenario = SMALL_SCENARIO | {"arms": arms, "fleet": {"max_p99_ms": 200, "gpus": 50}}
    report = cygnet.run(scenario, out=tmp_path, workers=1).report
    treatments = report.treatment_arms.values()
    assert [arm.true_verdict.outcome for arm in treatments] == ["better", "better"]
    assert report.answer.arm is None
    assert report.answer.obstacles == {
        "slow": LaunchBlocker.P99_LIMIT,
        "oracle": LaunchBlocker.ORACLE,
    }
    step_ratios = [1 + arm.steps["ctr"].value for arm in treatments]
    assert np.prod(step_ratios) == pytest.approx(1 + report.arms["oracle"].true_lift.value)


def test_control_over_the_p99_limit_is_not_recommended(tmp_path):
    arms = {"a": {"cloud": "default", "fleet": {"batch_ms": 60}}, "b": {"cloud": "default"}}
    changes = {"fleet.max_p99_ms": 170, "users.daily_active": 100_000}
    run = cygnet.run(SMALL_SCENARIO | {"arms": arms}, changes, out=tmp_path, workers=1)
    answer = run.report.answer
    assert answer.reason_code == DecisionReason.CONTROL_NOT_SHIPPABLE
    assert answer.obstacles == {"a": LaunchBlocker.P99_LIMIT}
    assert answer.alternatives == ("b",)


def test_zero_crashes_rank_above_fewer_crashes_unless_arm_sizes_are_unequal(tmp_path):
    user = np.arange(9_000)
    log = pd.DataFrame({"user": user, "arm": np.array([*"abc"])[user % 3], "city": user // 4_500})
    crashes_per_50_users = np.array([5, 3, 0])[user % 3]
    log["crashes"] = (user // 3 % 50 < crashes_per_50_users).astype(int)
    options = {"primary": "-crashes", "segments": ["city"], "out": tmp_path}
    run = cygnet.analyze(log, "a", **options)
    assert run.report.answer.arm == "c"

    segment_report = run.only("city", "1").report
    assert (segment_report.segment, segment_report.answer.arm) == ("city 1", "c")

    unequal_log = log[(log.arm != "c") | (user > 1_500)]
    answer = cygnet.analyze(unequal_log, "a", **options).report.answer
    assert (answer.arm, answer.reason_code) == (None, DecisionReason.WITHHELD)
