"""The wording of verdicts, launch decisions and agreement checks."""

import pytest

from cygnet.analysis.reports.verdicts import (
    AgreementCheck,
    DecisionReason,
    LaunchBlocker,
    LaunchDecision,
)
from cygnet.display.text import add_text
from cygnet.display.text.verdicts import describe_agreement


@pytest.mark.parametrize(
    ("multipliers_by_arm", "expected"),
    [
        ({"b": (1.1, 1), "c": (1.3, 1)}, "Ship c: revenue +30.00%"),
        ({"b": (1.3, 1), "c": (1.3001, 1)}, "b may be as good"),
        ({"b": (1.1, 1), "c": (1.3, 1.2)}, "c violates a guardrail: latency +20.00%"),
        ({"b": (1.1, 1.2)}, "Keep a for now. b violates a guardrail"),
        ({"b": (0.9, 1)}, "Keep a: the other arm is worse"),
        ({"b": (0.9995, 1)}, "Keep a: no arm gains enough to matter"),
    ],
)
def test_launch_decision_names_the_arm_and_the_reason(
    multipliers_by_arm, expected, make_revenue_run
):
    assert expected in make_revenue_run(multipliers_by_arm).report.answer.text


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            LaunchDecision(obstacles={"b": LaunchBlocker.P99_LIMIT, "c": LaunchBlocker.ORACLE}),
            "Keep a for now. b is better, but it exceeds a p99 limit. c is better, but it uses",
        ),
        (
            LaunchDecision(
                reason_code=DecisionReason.CONTROL_NOT_SHIPPABLE,
                alternatives=("b",),
                obstacles={"a": LaunchBlocker.P99_LIMIT},
            ),
            "a cannot be shipped, because it exceeds a p99 limit. Consider b",
        ),
    ],
)
def test_launch_decision_explains_shipping_obstacles(answer, expected, make_revenue_run):
    report = make_revenue_run({"b": (1.1, 1), "c": (1.3, 1)}).report
    report = add_text(report.model_copy(update={"answer": answer}))
    assert report.answer.text.startswith(expected)


def test_launch_decision_starts_with_the_selected_segment(make_revenue_run):
    report = make_revenue_run({"b": (1.1, 1)}).report
    report = add_text(report.model_copy(update={"segment": "city 1"}))
    assert report.answer.text.startswith("Among users with city 1. Ship b")


@pytest.mark.parametrize(("revenue_multiplier", "headline"), [(1.1, "Mixed"), (1, "Too small")])
def test_verdict_gives_the_lift_of_a_violated_guardrail(
    revenue_multiplier, headline, make_revenue_run
):
    verdict = make_revenue_run({"b": (revenue_multiplier, 1.2)}).report.arms["b"].verdict
    assert verdict.text.startswith(headline)
    assert "A guardrail is worse: latency +20.00%" in verdict.text


@pytest.mark.parametrize("has_interference", [False, True])
def test_disagreement_is_attributed_to_the_fleet_only_with_interference(has_interference):
    agreement = AgreementCheck(p=0.001, explained=False, has_interference=has_interference)
    text = describe_agreement(agreement, "user")
    assert ("busy fleet" in text) == has_interference
    assert ("unlucky" in text) != has_interference
