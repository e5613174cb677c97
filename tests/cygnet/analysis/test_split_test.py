"""The CUPED adjustment of a split test."""

import cygnet
from cygnet.stats.missing_reasons import MissingReason


def test_cuped_reduces_the_standard_error_of_clicks_per_user(heuristic_run):
    clicks = heuristic_run.report.arms["default"].metrics["clicks_per_user"]
    assert clicks.cuped_lift.error < 0.9 * clicks.lift.error


def test_run_without_a_pre_period_has_a_verdict_and_no_cuped_lift(heuristic_scenario, tmp_path):
    run = cygnet.run(heuristic_scenario, {"cuped_days": 0, "days": 1}, out=tmp_path, workers=1)
    arm = run.report.arms["oracle"]
    assert arm.cuped_lift.reason_code == MissingReason.NO_PRE_PERIOD
    assert arm.verdict.outcome == "better"
