"""The sample-size formula, and its agreement with verdicts and with `power`."""

import math

import numpy as np
import pytest
from scipy import stats

import cygnet
from cygnet.analysis.experiment_data import ArmDesign, ExperimentDesign
from cygnet.analysis.metrics import DEFAULT_PRIMARY_METRICS
from cygnet.analysis.sample_size import TARGET_POWER, compute_sample_size
from cygnet.display.formatting import format_rounded

TWO_ARM_DESIGN = ExperimentDesign(
    name="test", days=1, arms={name: ArmDesign(label=name) for name in "ab"}
)


def test_user_count_follows_lehrs_rule():
    # Lehr's rule is 16 σ² / δ² users per arm. With σ = 1 and 100 users per arm, the standard error
    # is √(2 / 100).
    user_count = compute_sample_size(TWO_ARM_DESIGN, "order_rate", 200, 0.02**0.5, np.expm1(0.1))
    assert user_count == pytest.approx(2 * 16 / 0.1**2, rel=0.02)


def test_zero_effect_has_no_sample_size():
    assert compute_sample_size(TWO_ARM_DESIGN, "order_rate", 200, 0.01, 0) is None


@pytest.mark.parametrize("relative_std", [0.2, 0.5, 1, 2])
def test_replicate_count_matches_the_power_of_students_test(relative_std):
    """`relative_std` is the standard deviation of the replicates' lifts, divided by their mean."""
    standard_error = 0.05 * relative_std / 3**0.5
    actual = compute_sample_size(
        TWO_ARM_DESIGN, "ctr", 3, standard_error, math.expm1(0.05), is_small_sample=True
    )

    def compute_power(replicate_count):
        degrees_of_freedom = replicate_count - 1
        critical_value = stats.t.isf(0.025 / 2, degrees_of_freedom)
        return stats.nct.sf(critical_value, degrees_of_freedom, replicate_count**0.5 / relative_std)

    expected = next(count for count in range(2, 100) if compute_power(count) >= TARGET_POWER)
    assert abs(actual - expected) <= 1


def test_power_matches_the_standard_error_of_a_simulated_test(
    heuristic_scenario, heuristic_run, capsys
):
    power = cygnet.power(heuristic_scenario, draws=1000, workers=1)
    table = power.table.query("arm == 'default' and not cuped").set_index(["users", "days"])
    arm = heuristic_run.report.arms["default"]

    full_size_row = table.loc[2400, 3]
    assert np.log1p(full_size_row.detectable_lift) == pytest.approx(2.8 * arm.lift.error, rel=0.1)
    # A quarter of the users doubles the standard error.
    z_score = np.log1p(arm.true_lift.value) / arm.lift.error
    assert table.loc[600, 3].power == pytest.approx(stats.norm.cdf(z_score / 2 - 1.96), abs=0.1)
    assert 0.035 < table.false_positive_rate.mean() < 0.065
    assert table.loc[2400, 1].detectable_lift > full_size_row.detectable_lift
    assert power.notices == []

    power.print()
    assert format_rounded(power.users_needed["default"]) in capsys.readouterr().out


def test_verdict_robustness_check_and_power_give_the_same_user_count(heuristic_scenario, tmp_path):
    changes = {
        "arms": {"a": {"cloud": "random"}, "b": {"cloud": "default"}},
        "days": 1,
        "users.count": 3_000,
        "behaviour.appeal": 0.4,
        "replicates": 1,
    }
    run = cygnet.run(heuristic_scenario, changes | {"check_relatedness": [0.81]}, out=tmp_path)
    arm = run.report.arms["b"]
    ctr_user_count, clicks_user_count = (
        cygnet.power(heuristic_scenario, changes, metric=metric, draws=300).users_needed["b"]
        for metric in DEFAULT_PRIMARY_METRICS
    )
    expected = min(ctr_user_count, clicks_user_count)
    assert 3_000 + arm.verdict.more_users == pytest.approx(expected, rel=0.25)
    robustness_user_count = arm.robustness.reason_values["users_needed"]
    assert robustness_user_count == pytest.approx(clicks_user_count, rel=0.25)
