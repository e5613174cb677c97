"""Codes of the notices about `calibrate`."""

from enum import StrEnum, auto


class CalibrationNotice(StrEnum):
    """Comments list each code's values."""

    # Preparing the log and the calendar.
    PARTIAL_FIRST_DAY_DROPPED = auto()
    PARTIAL_LAST_DAY_DROPPED = auto()
    CALENDAR_READER_NOTICE = auto()  # code, values: a `LogNotice` about the calendar's file
    SCENE_END_DAYS_ESTIMATED = auto()  # scenes

    # Fitting user preferences.
    BLANK_ITEMS_IGNORED = auto()  # count
    FIT_USES_USER_SAMPLE = auto()  # share
    RARE_ITEMS_DROPPED = auto()  # count, limit
    NEW_CALENDAR_ITEMS = auto()  # count
    UNCLICKED_ORDERS_IGNORED = auto()  # count
    ITEM_POOLS_TRUNCATED = auto()  # pool_size

    # Checking the fit.
    HELD_OUT_TRAFFIC_DIFFERS = auto()  # ratio
    LARGE_CTR_CORRECTION = auto()  # log_odds
    DEEP_SESSIONS = auto()  # depth
