"""Recover reason codes from the `reason` text of stored estimates."""

from functools import lru_cache
from typing import Any

from cygnet.stats.missing_reasons import MissingReason
from cygnet.store.migrations.text_patterns import match_text

_REASON_PATTERNS = {
    "this is the control": MissingReason.CONTROL_ARM,
    "a real test has no full rollout": MissingReason.NO_FULL_ROLLOUT,
    "there is no period before the test": MissingReason.NO_PRE_PERIOD,
    "the log has no user column": MissingReason.NO_USER_COLUMN,
    "the log has no clicks": MissingReason.NO_CLICK_COLUMN,
    "this world has no orders": MissingReason.NO_ORDERS,
    "nobody in the control": MissingReason.EMPTY_CONTROL,
    "nobody in this arm": MissingReason.EMPTY_TREATMENT,
    "under {minimum:int} {unit}s with {event} in an arm": MissingReason.TOO_FEW_EVENTS,
    "under {minimum:int} {unit}s in an arm": MissingReason.TOO_FEW_UNITS,
    "no {event} in the control": MissingReason.NO_EVENTS_IN_CONTROL,
    "no {event} in this arm": MissingReason.NO_EVENTS_IN_TREATMENT,
    "every {unit} has the same rate, so noise cannot be estimated": MissingReason.ZERO_VARIANCE,
    "its mean is not above 0": MissingReason.NON_POSITIVE_MEAN,
    "the adjustment is larger than the metric": MissingReason.NON_POSITIVE_ADJUSTED_MEAN,
    "an arm has no {event} in one of the worlds": MissingReason.NO_EVENTS_IN_REPLICATE,
    "under 2 worlds have anyone in both arms": MissingReason.TOO_FEW_REPLICATES,
    "under {minimum:int} scenes have a lift": MissingReason.TOO_FEW_SCENES,
    "every scene's lift is zero": MissingReason.SCENE_LIFTS_ALL_ZERO,
    "the scenes' lifts cannot be told from zero": MissingReason.SCENE_LIFTS_NOT_SIGNIFICANT,
    "the scenes' lifts are too noisy to compare": MissingReason.SCENE_LIFTS_TOO_NOISY,
    "it needs clicks and skips in such scenes, and a model of chances": (
        MissingReason.UNDEFINED_MODEL_METRIC
    ),
    "the two runs have different users": MissingReason.DIFFERENT_USERS,
    "one of the runs lacks this metric": MissingReason.METRIC_NOT_SHARED,
    "it was not stored": MissingReason.NOT_STORED,
    "the run's other worlds were stored without this metric": (
        MissingReason.METRIC_NOT_IN_REPLICATES
    ),
}


def add_reason_codes(node: Any) -> Any:
    """Return parsed JSON in which each estimate that has only a `reason` also has its code."""
    if isinstance(node, list):
        return list(map(add_reason_codes, node))
    if not isinstance(node, dict):
        return node
    is_estimate = {"value", "low", "high"} <= node.keys() and isinstance(node.get("reason"), str)
    if is_estimate and "reason_code" not in node:
        code, values = _parse_reason(node["reason"])
        return node | {"reason_code": code, "reason_values": values}
    return {key: add_reason_codes(child) for key, child in node.items()}


@lru_cache
def _parse_reason(text: str) -> tuple[MissingReason, dict[str, Any]]:
    return match_text(text, _REASON_PATTERNS) or (MissingReason.STORED_TEXT, {"text": text})
