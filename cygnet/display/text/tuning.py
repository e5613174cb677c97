"""The sentences that describe a sweep, a sensitivity analysis and a robustness check."""

from collections.abc import Callable
from typing import Any

from cygnet.analysis.reports.sensitivity import (
    RobustnessCheck,
    SensitivityReason,
    SensitivityReport,
    get_clicks_lifts,
)
from cygnet.analysis.reports.sweep import (
    FleetOption,
    FleetReason,
    Recommendation,
    RecommendationReason,
)
from cygnet.display.formatting import (
    format_count,
    format_daily_estimate,
    format_latency_at_hour,
    format_number,
    format_percent,
    format_rounded,
)
from cygnet.display.messages import format_notices
from cygnet.display.text.types import TextFields
from cygnet.stats.estimates import Lift


def format_point_label(policy: str, epsilon: float) -> str:
    """Return text such as `paced at ε = 0.1`."""
    return f"{policy} at ε = {epsilon:g}"


def describe_recommendation(recommendation: Recommendation) -> str:
    """Return the recommendation followed by its caveats. The best fleet is not included."""
    values: dict[str, Any] = dict(recommendation.reason_values)
    if recommendation.reason_code == RecommendationReason.SHIP:
        values.update(policy=recommendation.policy, epsilon=recommendation.epsilon)
    text = _RECOMMENDATION_FORMATTERS[recommendation.reason_code](**values)
    if recommendation.is_estimate:
        text = f"Estimate, not yet confirmed by a simulation. {text}"
    return " ".join([text, *format_notices(recommendation.caveats)])


def _describe_selected_point(
    policy: str,
    epsilon: float,
    fraction_of_best: float,
    point_count: int,
    gain: float,
    p99_ms: float | None,
    alternative_epsilon: float | None = None,
) -> str:
    text = (
        f"Ship {format_point_label(policy, epsilon)}: it is the smallest ε that reaches "
        f"{fraction_of_best:.0%} of the best significant gain among "
        f"{format_count(point_count, 'point')} within the limits ({gain:+.2%} clicks per user, "
        f"p99 {format_number(p99_ms, 0)} ms)."
    )
    if alternative_epsilon is not None:
        text += f" It is not yet known whether ε = {alternative_epsilon:g} would do as well."
    return text


def _describe_exceeded_limits(
    smallest_epsilon: float | None = None, gpus_needed: int | None = None
) -> str:
    text = "Ship no re-fresh: no ε above 0 is within the limits"
    if gpus_needed:
        text += f", and ε = {smallest_epsilon:g} needs {format_count(gpus_needed, 'GPU')}"
    return f"{text}."


def _describe_insignificant_gains(
    has_replicates: bool, losing_points: list[tuple[str, float]]
) -> str:
    settings = "replicates" if has_replicates else "users.count or days"
    text = f"Not yet known: no gain within the limits is significant. Increase {settings}."
    if losing_points:
        labels = ", ".join(format_point_label(*point) for point in losing_points)
        text += f" These points may lose clicks: {labels}."
    return text


def _describe_unreachable_limit(p99_ms: float | None, worst_hour: int | None) -> str:
    if worst_hour is None:  # Format 1 did not store the hour.
        latency = f"{format_number(p99_ms, 0)} ms"
    else:
        latency = format_latency_at_hour(p99_ms, worst_hour)
    return (
        "No ε fits, and no number of GPUs would be enough: with no re-fresh, the p99 latency is "
        f"{latency}, and it exceeds the limit even on an idle fleet."
    )


_RECOMMENDATION_FORMATTERS: dict[RecommendationReason, Callable[..., str]] = {
    RecommendationReason.SHIP: _describe_selected_point,
    RecommendationReason.ALL_EXCEED_LIMITS: _describe_exceeded_limits,
    RecommendationReason.ALL_LOSE_CLICKS: lambda: (
        "Ship no re-fresh: every ε within the limits loses clicks."
    ),
    RecommendationReason.ALL_LOSE_ORDERS: lambda: (
        "Ship no re-fresh: every ε within the limits loses orders."
    ),
    RecommendationReason.NO_RELEVANT_GAIN: lambda margin: (
        f"Ship no re-fresh: no ε within the limits gains as much as {margin:.1%} in clicks."
    ),
    RecommendationReason.NO_SHIPPABLE_POINT: lambda: (
        "Not yet known: sweep a policy other than the oracle, at an ε above 0."
    ),
    RecommendationReason.NO_SIGNIFICANT_GAIN: _describe_insignificant_gains,
    RecommendationReason.FLEET_TOO_SMALL: lambda gpus_needed: (
        f"No ε fits: even with no re-fresh, the limits need {format_count(gpus_needed, 'GPU')}."
    ),
    RecommendationReason.LIMIT_UNREACHABLE: _describe_unreachable_limit,
    RecommendationReason.NEEDS_SIMULATION: lambda: (
        "Not yet known: at every ε above 0, the fleet is too close to overload, or too many "
        "requests fail, for a reliable estimate."
    ),
    RecommendationReason.STORED_TEXT: lambda text: text,
}


def describe_best_fleet(option: FleetOption) -> str:
    """Return why `option` is the best fleet, or "" if it was not selected."""
    values: dict[str, Any] = option.reason_values
    fleet = format_count(option.gpus, "GPU")
    match option.reason_code:
        case FleetReason.PROFITABLE:
            return f"The best fleet is {fleet}, {_describe_net_value(option, **values)}"
        case FleetReason.PROFIT_NOT_SIGNIFICANT:
            return (
                "It is not yet known whether more GPUs are profitable. "
                f"The best fleet may be {fleet}, {_describe_net_value(option, **values)}"
            )
        case FleetReason.UNPROFITABLE:
            return (
                f"The best fleet is {fleet}, with no re-fresh: no point is profitable below an "
                f"order value of {values['min_break_even']:.3g}."
            )
        case FleetReason.NO_SIGNIFICANT_ORDER_GAIN:
            return (
                "The best fleet is not yet known: no gain in orders is significant. "
                f"With no re-fresh, the limits need {fleet}."
            )
        case FleetReason.STORED_TEXT:
            return str(values["text"])
        case None:
            return ""


def _describe_net_value(option: FleetOption, baseline_gpus: int) -> str:
    text = (
        f"with {format_point_label(option.policy, option.epsilon)}: a net value of "
        f"{format_daily_estimate(option.net_value, 'a day')} over no re-fresh on "
        f"{format_count(baseline_gpus, 'GPU')}."
    )
    if option.break_even:
        return f"{text} Its extra GPUs break even at an order value of {option.break_even:.3g}."
    return f"{text} It needs no extra GPU, so it is profitable at any order value."


_SENSITIVITY_TEMPLATES = {
    SensitivityReason.SIGN_HOLDS: "The sign holds across {setting}",
    SensitivityReason.SIGN_FLIPS: "The sign flips across {setting}",
    SensitivityReason.SIGN_UNCERTAIN: "The lift is not significant at every value of {setting}",
    SensitivityReason.NO_EFFECT: "This tests nothing, because {setting} has no effect on this lift",
    SensitivityReason.SINGLE_VALUE: "This tests nothing, because {setting} has only one value",
    SensitivityReason.DIFFERENT_RANKERS: (
        "Withheld, because a fitted world cannot compare rankers. Simulated across {setting}"
    ),
}


def _describe_sensitivity(code: SensitivityReason, setting: str, lifts: dict[str, Lift]) -> str:
    """Return the conclusion, followed by the lift at each value of `setting`."""
    listing = ", ".join(
        f"{format_percent(lift.value, signed=True)} at {value}" for value, lift in lifts.items()
    )
    return f"{_SENSITIVITY_TEMPLATES[code].format(setting=setting)}: clicks per user {listing}."


def describe_robustness_check(check: RobustnessCheck) -> str:
    """Return the check's conclusion, and the size of a real test that would confirm it."""
    values: dict[str, Any] = check.reason_values
    if check.reason_code == SensitivityReason.STORED_TEXT:
        return str(values["text"])
    text = _describe_sensitivity(check.reason_code, "scene relatedness", check.lifts)
    if "users_needed" in values:
        text += (
            f" A real test of about {format_rounded(values['users_needed'])} users over "
            f"{format_count(values['days'], 'day')} would confirm the smallest of these lifts."
        )
    return text


def _get_sensitivity_text_fields(report: SensitivityReport) -> dict[str, object]:
    conclusions = {
        arm: _describe_sensitivity(code, report.key, get_clicks_lifts(report.points, arm))
        for arm, code in report.conclusion_codes.items()
    }
    return {"conclusions": conclusions}


TEXT_FIELDS: TextFields = {
    Recommendation: lambda recommendation: {"reason": describe_recommendation(recommendation)},
    FleetOption: lambda option: {"reason": describe_best_fleet(option)},
    RobustnessCheck: lambda check: {"text": describe_robustness_check(check)},
    SensitivityReport: _get_sensitivity_text_fields,
}
