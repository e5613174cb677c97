"""Reports against another control, for another metric, and their agreement check."""

from dataclasses import replace

import pytest

import cygnet
from cygnet.analysis.metrics import DEFAULT_PRIMARY_METRICS
from cygnet.analysis.verdicts import check_agreement


def test_swapping_control_and_treatment_inverts_the_results(heuristic_run):
    forward = heuristic_run.report.arms["oracle"]
    reverse = heuristic_run.against("oracle").report.arms["random"]
    assert (1 + forward.true_lift.value) * (1 + reverse.true_lift.value) == pytest.approx(1)
    assert (forward.true_verdict.outcome, reverse.true_verdict.outcome) == ("better", "worse")
    assert forward.true_scenes_harmed == 0
    assert reverse.true_scenes_harmed == reverse.true_scenes_tested > 0
    assert reverse.impact.extra_orders.high < 0 < forward.impact.extra_orders.low


def test_unknown_control_is_rejected_with_a_suggestion(heuristic_run):
    with pytest.raises(cygnet.InputError, match="Did you mean 'oracle'") as exception_info:
        heuristic_run.against("oracel")
    assert exception_info.value.parameter == "control"


def test_agreement_check_uses_the_cuped_lifts_of_the_verdict(heuristic_run):
    arm = heuristic_run.report.arms["default"]
    results = [arm.metrics[name] for name in DEFAULT_PRIMARY_METRICS]
    lift_pairs = [(result.cuped_lift, result.true_lift) for result in results]
    expected = check_agreement(lift_pairs, comparison_count=2)
    assert arm.agreement.model_dump(exclude={"text"}) == expected.model_dump(exclude={"text"})


@pytest.mark.parametrize("metric", ["order_rate", "wait"])
def test_view_from_cached_results_equals_a_recomputed_view(metric, small_run):
    # A run from another version of the code is stale, so its views reuse no stored results.
    stale_run = replace(small_run, manifest=small_run.manifest.model_copy(update={"code": "old"}))
    assert stale_run.manifest.is_stale
    assert small_run.view(metric).report == stale_run.view(metric).report
    assert (
        small_run.against("swan").view(metric).report
        == stale_run.against("swan").view(metric).report
    )
