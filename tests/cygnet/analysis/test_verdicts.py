"""The rules that turn lifts into a verdict, and the agreement check."""

import numpy as np
import pytest
from scipy import stats

from cygnet.analysis.experiment_data import ArmDesign, ExperimentDesign
from cygnet.analysis.metrics import AnalysisPlan
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.reports.verdicts import VerdictReason
from cygnet.analysis.sample_size import compute_sample_size
from cygnet.analysis.verdicts import check_agreement, compute_verdict
from cygnet.stats.estimates import Lift


def make_lift(value, standard_error=0.01):
    """Return a lift with a normal interval. `standard_error` is that of log(1 + `value`)."""
    log_ratio = np.log1p(value)
    p = 2 * stats.norm.sf(abs(log_ratio) / standard_error)
    margin = 1.96 * standard_error
    low, high = np.expm1([log_ratio - margin, log_ratio + margin])
    return Lift(value=value, low=low, high=high, p=p, q=p, error=standard_error)


def make_verdict(ctr_lift, clicks_lift, **guardrail_lifts):
    lifts = {"ctr": ctr_lift, "clicks_per_user": clicks_lift, **guardrail_lifts}
    return compute_verdict(AnalysisPlan(guardrails=tuple(guardrail_lifts)), lifts, None)


@pytest.mark.parametrize(
    ("ctr_lift", "clicks_lift", "outcome", "reason", "caveats"),
    [
        (0.05, 0.05, "better", VerdictReason.SIGNIFICANT_GAIN, []),
        (0.05, 0.001, "better", VerdictReason.SIGNIFICANT_GAIN, []),
        (0.05, -0.001, "not yet known", VerdictReason.CLICKS_MAY_FALL, []),
        (0.062, -0.22, "worse", VerdictReason.SIGNIFICANT_LOSS, [RunNotice.FEWER_PAGES]),
        (-0.05, 0.001, "worse", VerdictReason.SIGNIFICANT_LOSS, []),
        (-0.05, 0.05, "better", VerdictReason.SIGNIFICANT_GAIN, [RunNotice.MORE_PAGES]),
        (0.01, 0.01, "not yet known", VerdictReason.NOT_SIGNIFICANT, []),
        (0.021, 0.01, "not yet known", VerdictReason.NOT_SIGNIFICANT_AFTER_CORRECTION, []),
    ],
)
def test_verdict_is_never_better_while_clicks_per_user_fall(
    ctr_lift, clicks_lift, outcome, reason, caveats
):
    verdict = make_verdict(make_lift(ctr_lift), make_lift(clicks_lift))
    assert (verdict.outcome, verdict.reason_code) == (outcome, reason)
    assert [caveat.code for caveat in verdict.caveats] == caveats


def test_verdict_has_80_percent_power_at_the_computed_sample_size():
    design = ExperimentDesign(name="", days=1, arms={arm: ArmDesign(label=arm) for arm in "ab"})
    sample_size = compute_sample_size(design, "ctr", 1000, 0.05, 0.02)
    standard_error = 0.05 * (1000 / sample_size) ** 0.5
    log_ratios = np.random.default_rng(0).normal(np.log(1.02), standard_error, 2000)
    outcomes = [
        make_verdict(make_lift(value, standard_error), make_lift(0.001, 1)).outcome
        for value in np.expm1(log_ratios)
    ]
    assert outcomes.count("better") / 2000 == pytest.approx(0.8, abs=0.025)


def test_guardrails_are_corrected_by_holms_method():
    gain = make_lift(0.05)
    marginal_loss = make_lift(-0.021)  # Its p-value is 0.034.
    significant_loss = make_lift(-0.05)

    single = make_verdict(gain, gain, order_rate=marginal_loss)
    assert (single.outcome, single.reason_code) == ("mixed", VerdictReason.GUARDRAIL_VIOLATED)
    corrected = make_verdict(gain, gain, order_rate=marginal_loss, session_depth=make_lift(0))
    assert (corrected.outcome, corrected.violated_guardrails) == ("better", ())
    stepped_down = make_verdict(
        gain, gain, order_rate=marginal_loss, session_depth=significant_loss
    )
    assert stepped_down.violated_guardrails == ("order_rate", "session_depth")


def test_latency_guardrail_is_violated_by_an_increase():
    gain = make_lift(0.05)
    assert make_verdict(gain, gain, wait=make_lift(-0.05)).outcome == "better"
    assert make_verdict(gain, gain, wait=make_lift(0.05)).outcome == "mixed"


def test_inconclusive_verdict_lists_its_violated_guardrails():
    verdict = make_verdict(make_lift(0), make_lift(0), order_rate=make_lift(-0.05))
    assert (verdict.outcome, verdict.violated_guardrails) == ("not yet known", ("order_rate",))


def test_noise_explains_a_difference_of_one_standard_error_but_not_of_five():
    rollout_lift = make_lift(0, 0.001)
    assert check_agreement([(make_lift(0.01), rollout_lift)], 1).explained
    assert not check_agreement([(make_lift(0.05), rollout_lift)], 1).explained


def test_agreement_check_records_interference_only_if_given():
    lift_pairs = [(make_lift(0.05), make_lift(0, 0.001))]
    assert not check_agreement(lift_pairs, 1).has_interference
    assert check_agreement(lift_pairs, 1, has_interference=True).has_interference
