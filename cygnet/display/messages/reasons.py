"""The wording of the reasons for which an estimate is missing."""

from cygnet.stats.estimates import Estimate
from cygnet.stats.missing_reasons import MissingReason

REASON_TEMPLATES = {
    MissingReason.CONTROL_ARM: "this is the control",
    MissingReason.NO_FULL_ROLLOUT: "a real test has no full rollout",
    MissingReason.NO_PRE_PERIOD: "there is no period before the test",
    MissingReason.NO_USER_COLUMN: "the log has no user column",
    MissingReason.NO_CLICK_COLUMN: "the log has no clicks",
    MissingReason.NO_ORDERS: "this world has no orders",
    MissingReason.EMPTY_CONTROL: "the control has no users",
    MissingReason.EMPTY_TREATMENT: "this arm has no users",
    MissingReason.TOO_FEW_UNITS: "an arm has fewer than {minimum} {unit}s",
    MissingReason.NO_EVENTS_IN_CONTROL: "the control has no {event}",
    MissingReason.NO_EVENTS_IN_TREATMENT: "this arm has no {event}",
    MissingReason.TOO_FEW_EVENTS: "an arm has fewer than {minimum} {unit}s with {event}",
    MissingReason.ZERO_VARIANCE: "every {unit} has the same rate, so the variance is zero",
    MissingReason.NON_POSITIVE_MEAN: "an arm's mean is not above 0",
    MissingReason.NON_POSITIVE_ADJUSTED_MEAN: "the CUPED adjustment is larger than the metric",
    MissingReason.NO_EVENTS_IN_REPLICATE: "an arm has no {event} in one of the replicates",
    MissingReason.TOO_FEW_REPLICATES: "fewer than 2 replicates have users in both arms",
    MissingReason.NEAR_OVERLOAD: (
        "the fleet is too close to overload, or too many requests fail, for a reliable estimate"
    ),
    MissingReason.TOO_FEW_SCENES: "fewer than {minimum} scenes have a lift",
    MissingReason.SCENE_LIFTS_ALL_ZERO: "every scene's lift is zero",
    MissingReason.SCENE_LIFTS_NOT_SIGNIFICANT: "the scenes' lifts are not significant",
    MissingReason.SCENE_LIFTS_TOO_NOISY: "the scenes' lifts are too noisy to compare",
    MissingReason.NO_HELD_OUT_LABELS: "the held-out rows need both clicks and non-clicks",
    MissingReason.UNDEFINED_MODEL_METRIC: (
        "it needs clicks and non-clicks in such scenes, and a model that predicts probabilities"
    ),
    MissingReason.DIFFERENT_USERS: "the two runs have different users",
    MissingReason.METRIC_NOT_SHARED: "one of the runs lacks this metric",
    MissingReason.NOT_STORED: "it was not stored",
    MissingReason.METRIC_NOT_IN_REPLICATES: "the replicates were stored without this metric",
    MissingReason.STORED_TEXT: "{text}",
}


def describe_reason(estimate: Estimate) -> str | None:
    """Return why `estimate` is missing, as a lower-case clause, or None if it is not missing."""
    if estimate.reason_code is None:
        return None
    return REASON_TEMPLATES[estimate.reason_code].format_map(estimate.reason_values)
