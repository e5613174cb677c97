"""Codes of the notices about `sweep`, `power` and `export`."""

from enum import StrEnum, auto


class TuningNotice(StrEnum):
    """The warnings of a sweep, a power analysis or an export. Comments list each code's values."""

    ORACLE_CLOUD_MODEL = auto()
    DEFAULT_SERVICE_TIMES = auto()
    RESAMPLING_IGNORES_INTERFERENCE = auto()  # max_utilisation
    EXPORT_WORSE_THAN_BASELINE = auto()
    EXPORT_EXCEEDS_LIMITS = auto()
