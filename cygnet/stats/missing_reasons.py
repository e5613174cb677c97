"""The reasons for which an estimate can be missing."""

from enum import StrEnum, auto


class MissingReason(StrEnum):
    """Stored as `reason_code`, so a member keeps its name. Comments list its `reason_values`."""

    # The estimate does not apply.
    CONTROL_ARM = auto()
    NO_FULL_ROLLOUT = auto()
    NO_PRE_PERIOD = auto()
    NO_USER_COLUMN = auto()
    NO_CLICK_COLUMN = auto()
    NO_ORDERS = auto()

    # A lift has too little data.
    EMPTY_CONTROL = auto()
    EMPTY_TREATMENT = auto()
    TOO_FEW_UNITS = auto()  # minimum, unit
    NO_EVENTS_IN_CONTROL = auto()  # event
    NO_EVENTS_IN_TREATMENT = auto()  # event
    TOO_FEW_EVENTS = auto()  # minimum, unit, event
    ZERO_VARIANCE = auto()  # unit
    NON_POSITIVE_MEAN = auto()
    NON_POSITIVE_ADJUSTED_MEAN = auto()
    NO_EVENTS_IN_REPLICATE = auto()  # event
    TOO_FEW_REPLICATES = auto()

    # A lift cannot be estimated from a response curve.
    NEAR_OVERLOAD = auto()

    # A Gini coefficient has too little data.
    TOO_FEW_SCENES = auto()  # minimum
    SCENE_LIFTS_ALL_ZERO = auto()
    SCENE_LIFTS_NOT_SIGNIFICANT = auto()
    SCENE_LIFTS_TOO_NOISY = auto()

    # A model metric has too little data.
    NO_HELD_OUT_LABELS = auto()
    UNDEFINED_MODEL_METRIC = auto()

    # Two runs cannot be compared, or a stored run lacks the data.
    DIFFERENT_USERS = auto()
    METRIC_NOT_SHARED = auto()
    NOT_STORED = auto()
    METRIC_NOT_IN_REPLICATES = auto()
    STORED_TEXT = auto()  # text: a reason from an earlier format that matches no other code
