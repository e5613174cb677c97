"""Migrate a sweep's summary, and a run's robustness checks."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.notices.tuning import TuningNotice
from cygnet.analysis.reports.sensitivity import SensitivityReason
from cygnet.analysis.reports.sweep import FleetReason, RecommendationReason
from cygnet.store.migrations.notices import parse_notice
from cygnet.store.migrations.reasons import add_reason_codes
from cygnet.store.migrations.text_patterns import match_text

_WARNING_PATTERNS = {
    "The cloud model is the oracle, which sees what no real system can.": (
        TuningNotice.ORACLE_CLOUD_MODEL
    ),
    "The GPU service times are defaults, not your own. Set {} to what you measure.": (
        TuningNotice.DEFAULT_SERVICE_TIMES
    ),
}

# In the order in which they were appended to a recommendation.
_CAVEAT_SUFFIXES = {
    " This is for one world only.": RunNotice.SINGLE_REPLICATE,
    " The lift comes from assumed tastes, and not from your log.": RunNotice.ASSUMED_PREFERENCES,
}
_SHIP = (
    "Ship {}: it is the smallest ε that reaches {fraction_of_best:percent} of the best sure gain "
    "among {point_count:int} point{} within the limits ({gain:percent} clicks per user, "
    "p99 {p99_ms:float} ms)"
)
_NO_GAIN = "Not yet known: no gain within the limits can be told from zero, so raise {setting}."
_RECOMMENDATION_PATTERNS = {
    _SHIP + ".": RecommendationReason.SHIP,
    _SHIP + "; whether ε = {alternative_epsilon:float} would do as well is not yet known.": (
        RecommendationReason.SHIP
    ),
    "Ship no re-fresh: no ε above 0 is within the limits.": RecommendationReason.ALL_EXCEED_LIMITS,
    "Ship no re-fresh: no ε above 0 is within the limits, and ε = {smallest_epsilon:float} needs "
    "{gpus_needed:int} GPUs.": RecommendationReason.ALL_EXCEED_LIMITS,
    "Ship no re-fresh: every ε within the limits loses clicks.": (
        RecommendationReason.ALL_LOSE_CLICKS
    ),
    "Ship no re-fresh: every ε within the limits loses orders.": (
        RecommendationReason.ALL_LOSE_ORDERS
    ),
    "Ship no re-fresh: no ε within the limits gains as much as {margin:percent} in clicks.": (
        RecommendationReason.NO_RELEVANT_GAIN
    ),
    "Not yet known: sweep a real policy at an ε above 0.": RecommendationReason.NO_SHIPPABLE_POINT,
    _NO_GAIN + " These may lose clicks: {labels}.": RecommendationReason.NO_SIGNIFICANT_GAIN,
    _NO_GAIN: RecommendationReason.NO_SIGNIFICANT_GAIN,
    "No ε fits: even with no re-fresh, the limits need {gpus_needed:int} GPUs.": (
        RecommendationReason.FLEET_TOO_SMALL
    ),
    "No ε fits, and no number of GPUs would do: with no re-fresh, p99 is {}, and it breaks the "
    "limit even on an idle fleet.": RecommendationReason.LIMIT_UNREACHABLE,
    "No ε fits: p99 is {} ms with no re-fresh, and no number of GPUs meets the limit, since over "
    "1% of requests are slower or fail even when idle.": RecommendationReason.LIMIT_UNREACHABLE,
}

_FLEET_PATTERNS = {
    "The best fleet is {}: {} over no re-fresh on {baseline_gpus:int}. It{}.": (
        FleetReason.PROFITABLE
    ),
    "Whether more GPUs pay is not yet known. The best fleet may be {}: {} over no re-fresh on "
    "{baseline_gpus:int}. It{}.": FleetReason.PROFIT_NOT_SIGNIFICANT,
    "The best fleet is {}, with no re-fresh: none pays below {min_break_even:float} an order.": (
        FleetReason.UNPROFITABLE
    ),
    "The best fleet is not yet known: no gain in orders can be told from zero. No re-fresh needs "
    "{}.": FleetReason.NO_SIGNIFICANT_ORDER_GAIN,
}

_ROBUSTNESS_PATTERNS = {
    "The sign holds across {}. A real test of about {users_needed:int} users over {days:int} day{} "
    "would confirm the smallest.": SensitivityReason.SIGN_HOLDS,
    "The sign holds across {}.": SensitivityReason.SIGN_HOLDS,
    "The sign flips across {}.": SensitivityReason.SIGN_FLIPS,
    "The sign cannot be told everywhere across {}.": SensitivityReason.SIGN_UNCERTAIN,
    "This tests nothing, as {} has no effect on this lift here: {}.": SensitivityReason.NO_EFFECT,
    "This tests nothing, as there is one value: {}.": SensitivityReason.SINGLE_VALUE,
}


def migrate_sweep_summary(version: int, summary: Any) -> Any:
    """Return the parsed summary.json of a sweep of format `version`, as the current format."""
    if version >= 4:
        return summary
    summary = add_reason_codes(summary)
    return summary | {
        "recommended": _migrate_recommendation(summary["recommended"], summary["baseline"]),
        "notices": list(map(_parse_warning, summary["warnings"])),
    }


def migrate_robustness_check(check: dict[str, Any]) -> dict[str, Any]:
    """Return an arm's `robustness` from formats 1 to 3, as the current format."""
    return check | _parse_reason(check["text"], _ROBUSTNESS_PATTERNS, SensitivityReason.STORED_TEXT)


def _migrate_recommendation(stored: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    text, caveats = _split_caveats(stored["reason"])
    fields = _parse_reason(text, _RECOMMENDATION_PATTERNS, RecommendationReason.STORED_TEXT)
    values = fields["reason_values"]
    match fields["reason_code"]:
        case RecommendationReason.NO_SIGNIFICANT_GAIN:
            values["has_replicates"] = values.pop("setting") == "replicates"
            values["losing_points"] = _parse_point_labels(values.pop("labels", ""))
        case RecommendationReason.LIMIT_UNREACHABLE:
            values["p99_ms"] = baseline["service"]["p99_ms"]
            values["worst_hour"] = baseline["service"].get("worst_hour")
    if best_fleet := stored.get("best_fleet"):
        reason = _parse_reason(best_fleet["reason"], _FLEET_PATTERNS, FleetReason.STORED_TEXT)
        fields["best_fleet"] = best_fleet | reason
    return stored | fields | {"caveats": caveats}


def _parse_reason(text: str, patterns: Mapping[str, StrEnum], fallback: StrEnum) -> dict[str, Any]:
    """Return `reason_code` and `reason_values`. Unknown text is kept, with the code `fallback`."""
    code, values = match_text(text, patterns) or (fallback, {"text": text})
    return {"reason_code": code, "reason_values": values}


def _split_caveats(text: str) -> tuple[str, list[Notice]]:
    """Return a stored recommendation without its trailing caveats, and those caveats."""
    caveats: list[Notice] = []
    for suffix, code in reversed(_CAVEAT_SUFFIXES.items()):
        if text.endswith(suffix):
            text = text.removesuffix(suffix)
            caveats.insert(0, create_notice(code))
    return text, caveats


def _parse_point_labels(text: str) -> list[list[str | float]]:
    """Return [policy, ε] for each label of a list such as `meta at ε = 0.1, paced at ε = 0.5`."""
    labels = (label.rpartition(" at ε = ") for label in text.split(", ") if label)
    return [[policy, float(epsilon)] for policy, _, epsilon in labels]


def _parse_warning(text: str) -> Notice:
    match = match_text(text, _WARNING_PATTERNS)
    return create_notice(match[0]) if match else parse_notice(text)
