"""The wording of the notices about `calibrate`."""

from typing import Any

from cygnet.analysis.notices.calibration import CalibrationNotice
from cygnet.display.formatting import format_count
from cygnet.display.messages.logs import NOTICE_FORMATTERS as LOG_NOTICE_FORMATTERS
from cygnet.display.messages.types import NoticeFormatters
from scenarios.messages import MessageLike

_MAX_LISTED_SCENES = 10


def _describe_calendar_notice(code: str, values: dict[str, Any]) -> MessageLike:
    return t"In the calendar: {LOG_NOTICE_FORMATTERS[code](**values)}"


def _describe_estimated_end_days(scenes: list[str]) -> str:
    listing = ", ".join(scenes[:_MAX_LISTED_SCENES])
    if (omitted_count := len(scenes) - _MAX_LISTED_SCENES) > 0:
        listing += f" and {omitted_count:,} more"
    return (
        f"These scenes are still online when the log ends, so their end dates are estimated: "
        f"{listing}. List them in the calendar to give their real end dates."
    )


NOTICE_FORMATTERS: NoticeFormatters = {
    CalibrationNotice.PARTIAL_FIRST_DAY_DROPPED: lambda: (
        "Dropped the log's first day, because the log covers less than a quarter of it."
    ),
    CalibrationNotice.PARTIAL_LAST_DAY_DROPPED: lambda: (
        "Dropped the log's last day, because the log covers less than a quarter of it."
    ),
    CalibrationNotice.CALENDAR_READER_NOTICE: _describe_calendar_notice,
    CalibrationNotice.SCENE_END_DAYS_ESTIMATED: _describe_estimated_end_days,
    CalibrationNotice.BLANK_ITEMS_IGNORED: lambda count: (
        f"The fit of user preferences ignores {format_count(count, 'impression')} with no item."
    ),
    CalibrationNotice.FIT_USES_USER_SAMPLE: lambda share: (
        f"User preferences are fitted to a sample of {share:.0%} of the log's users."
    ),
    CalibrationNotice.RARE_ITEMS_DROPPED: lambda count, limit: (
        f"Dropped the {format_count(count, 'item')} with the fewest impressions, because a world "
        f"has at most {limit:,} items."
    ),
    CalibrationNotice.NEW_CALENDAR_ITEMS: lambda count: (
        f"The calendar lists {format_count(count, 'item')} that the log does not have."
    ),
    CalibrationNotice.UNCLICKED_ORDERS_IGNORED: lambda count: (
        f"Ignored {format_count(count, 'order')} with no click."
    ),
    CalibrationNotice.ITEM_POOLS_TRUNCATED: lambda pool_size: (
        f"Each scene's item pool is limited to its {pool_size:,} items with the most impressions."
    ),
    CalibrationNotice.HELD_OUT_TRAFFIC_DIFFERS: lambda ratio: (
        f"The held-out days have {ratio:.1f} times the daily traffic of the earlier days. "
        "A scenario has the same traffic every day."
    ),
    CalibrationNotice.LARGE_CTR_CORRECTION: lambda log_odds: (
        f"The ranker `logged` needed a correction of {log_odds:+.2f} in log-odds to match the "
        "log's CTR, and every arm gets that correction. Lifts over `logged` may be wrong by as "
        "much."
    ),
    CalibrationNotice.DEEP_SESSIONS: lambda depth: (
        f"Many sessions have more than {depth} impressions. Increase serving.candidates to allow "
        "such sessions."
    ),
}
