"""Choose the arm to ship from a report's verdicts."""

import math

from cygnet.analysis.reports.run import ArmReport, Report
from cygnet.analysis.reports.verdicts import (
    DecisionReason,
    LaunchBlocker,
    LaunchDecision,
    Verdict,
    VerdictReason,
)
from cygnet.stats.estimates import Lift
from scenarios.arms import Arm
from scenarios.schema import Scenario

_NEGLIGIBLE_REASONS = (VerdictReason.IDENTICAL_ARMS, VerdictReason.WITHIN_EQUIVALENCE_MARGIN)


def make_launch_decision(report: Report, scenario: Scenario | None) -> LaunchDecision:
    """Choose the arm with the largest gain among those that are better and can be shipped."""
    if not report.treatment_arms:
        return LaunchDecision(reason_code=DecisionReason.SINGLE_ARM)
    obstacles = {
        name: blocker
        for name, arm in report.arms.items()
        if (blocker := _find_launch_blocker(arm, scenario.arms[name] if scenario else None))
    }

    def list_shippable_arms(outcome: str) -> list[str]:
        return [
            name
            for name, arm in report.treatment_arms.items()
            if arm.headline_verdict.outcome == outcome and name not in obstacles
        ]

    arm = None
    alternatives: list[str] = []
    if candidates := list_shippable_arms("better"):
        reason = DecisionReason.SHIP
        arm, alternatives = _find_best_arm(report, candidates)
    elif report.control in obstacles:
        reason = DecisionReason.CONTROL_NOT_SHIPPABLE
        alternatives = list_shippable_arms("not yet known")
    else:
        reason = _classify_verdicts(
            [arm.headline_verdict for arm in report.treatment_arms.values()]
        )
    return LaunchDecision(
        arm=arm, reason_code=reason, alternatives=tuple(alternatives), obstacles=obstacles
    )


def _find_launch_blocker(arm: ArmReport, settings: Arm | None) -> LaunchBlocker | None:
    if settings and (settings.cloud == "oracle" or settings.policy_spec.is_oracle):
        return LaunchBlocker.ORACLE
    if arm.true_service and arm.true_service.is_overloaded:
        return LaunchBlocker.OVERLOAD
    if arm.true_service and arm.true_service.meets_p99_limit is False:
        return LaunchBlocker.P99_LIMIT
    return None


def _find_best_arm(report: Report, candidates: list[str]) -> tuple[str, list[str]]:
    """Return the best candidate, and the others whose lift lies within its interval."""
    metric = report.plan.deciding[-1]
    lifts = {name: report.arms[name].headline_lifts[metric] for name in candidates}
    values = {name: _get_sort_value(lift) for name, lift in lifts.items()}
    sign = report.plan.metrics[metric].orient_sign(1)
    best, *others = sorted(candidates, key=lambda name: -sign * values[name])
    low, high = (
        values[best] if bound is None else bound for bound in (lifts[best].low, lifts[best].high)
    )
    return best, [name for name in others if low <= values[name] <= high]


def _get_sort_value(lift: Lift) -> float:
    """A lift has a sign and no value when one arm has almost no events: it is +∞ or −100%."""
    if lift.value is not None:
        return lift.value
    return math.inf if lift.sign > 0 else lift.sign


def _classify_verdicts(verdicts: list[Verdict]) -> DecisionReason:
    """Return why the control stays, given that no arm is shipped."""
    if any(verdict.outcome == "withheld" for verdict in verdicts):
        return DecisionReason.WITHHELD
    not_worse = [verdict for verdict in verdicts if verdict.outcome != "worse"]
    if not not_worse:
        return DecisionReason.ALL_WORSE
    if all(verdict.reason_code in _NEGLIGIBLE_REASONS for verdict in not_worse):
        return DecisionReason.NO_RELEVANT_GAIN
    return DecisionReason.INCONCLUSIVE
