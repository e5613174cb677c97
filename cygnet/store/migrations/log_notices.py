"""Recover notices from the warnings and blocking issues that formats 1 to 3 stored about a log."""

import ast
import re
from typing import Any

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.logs import LogNotice
from cygnet.store.migrations.text_patterns import match_text

# The first match wins, so a general pattern follows the specific ones that it would also match.
_WARNING_PATTERNS = {
    "Left out: the {sheet_kind} '{title}', with {count:int} rows.": LogNotice.SKIPPED_SHEET,
    "Left out: {count:int} line{} of totals.": LogNotice.SUMMARY_ROWS,
    "Left out: {count:int} row{} with nothing in the columns that are read.": LogNotice.BLANK_ROWS,
    "The log has exactly as many rows as fit in Excel{}": LogNotice.EXCEL_ROW_LIMIT,
    "Counted as 0: {count:int} empty cell{} of '{column}'.": LogNotice.BLANK_METRIC_CELLS,
    "Merged: {count:int} {column} written both with and without '.0'.": LogNotice.MERGED_FLOAT_IDS,
    "Left out: the {column} '{name}', which is the sum of the other rows.": LogNotice.SUMMARY_GROUP,
    "Each row is a running total, so its {count:int} steps are counted.": LogNotice.RUNNING_TOTALS,
    "Each row is an event: {events}; {other_count:int} of other kinds.": LogNotice.EVENT_ROWS,
    "Each row is an event: {events}.": LogNotice.EVENT_ROWS,
    "Never clicked, and so no impressions: {count:int} event{} ({names}).": (
        LogNotice.UNCLICKABLE_EVENTS
    ),
    "Clicks are rows of their own, so {count:int} row{} are no impressions.": LogNotice.CLICK_ROWS,
    "Left out: {count:int} {role} with no impression of its own.": LogNotice.UNMATCHED_EVENTS,
    "Left out: {count:int} row{} of {names}, which is no one user.": LogNotice.PLACEHOLDER_USERS,
    "Left out: {count:int} row{} of {user_count:int} user{} far busier than any other{}": (
        LogNotice.OUTLIER_USERS
    ),
    "Left out: {count:int} row{} that repeat a user and an item within {window_s:int} seconds.": (
        LogNotice.RETRIED_ROWS
    ),
    "Left out: {count:int} row{} that copy another.": LogNotice.DUPLICATE_ROWS,
    "Not analysed: the numbers in {names}. --metrics adds them.": LogNotice.UNANALYZED_COLUMNS,
    "Capped: '{column}' of {count:int} user{}, at {limit:float}.": LogNotice.CAPPED_TOTALS,
    "Left out: {count:int} row{} of other experiments than '{experiment}'.": (
        LogNotice.OTHER_EXPERIMENTS
    ),
    "Took their user's latest arm: {count:int} event{} with none.": LogNotice.FILLED_ARMS,
    "Left out: {count:int} {unit} of the stray arm {names}.": LogNotice.STRAY_ARMS,
    "The {column}s {name_literals} look alike, and are kept apart.": LogNotice.SIMILAR_NAMES,
    "Left out: {count:int} row{} with no arm.": LogNotice.ROWS_WITHOUT_ARM,
    "Left out: {count:int} user{} found in more than one arm.": LogNotice.MULTI_ARM_USERS,
    # The rest of this warning differs between formats.
    "The log has no user column, so its {unit}s are taken as independent.{}": (
        LogNotice.NO_USER_COLUMN
    ),
    "Left out: {count:int} row{} after --end.": LogNotice.ROWS_AFTER_END,
    "Left out: {count:int} row{} before --start that are already treated{}": (
        LogNotice.TREATED_PRE_PERIOD
    ),
    "Left out: the arm '{arm}', which ran for under half of the test.": LogNotice.SHORT_LIVED_ARM,
    "Not every arm ran before {time}, so the test starts then.": LogNotice.DELAYED_START,
    "Left out: {count:int} row{} from {time}, while an arm was missing{}": (
        LogNotice.ABSENT_ARM_ROWS
    ),
    "Left out: {count:int} row{} up to {date}, when users changed arms.": (
        LogNotice.ROWS_BEFORE_REASSIGNMENT
    ),
    "Left out: {count:int} row{} from {date} on, when users changed arms{}": (
        LogNotice.ROWS_AFTER_REASSIGNMENT
    ),
    "Left out: {count:int} user{} who entered while an arm took nobody.": (
        LogNotice.INCOMPLETE_COHORT_USERS
    ),
    "The split changes with the day of entry{} within {count:int} cohort{}.": (
        LogNotice.ENTRY_COHORTS
    ),
    "The split changes from day to day, so arms are compared within days.": LogNotice.DAILY_RAMP,
    "A switchback: its {count:int} period{} of {minutes:float} minutes are the units.{}": (
        LogNotice.SWITCHBACK_PERIODS
    ),
    "Left out: {count:int} row{} with no arm, or before --start.": (
        LogNotice.ROWS_OUTSIDE_EXPERIMENT
    ),
    "Left out: {count:int} row{} before or after it, while one arm ran on and on.": (
        LogNotice.ROWS_OUTSIDE_SWITCHBACK
    ),
    "Left out: {count:int} row{} in the first {minutes:float} minutes of a period{}": (
        LogNotice.WASHOUT_ROWS
    ),
    "Left out: {count:int} row{} with another arm than their period's.": LogNotice.WRONG_ARM_ROWS,
    "Left out: {count:int} row{} of {date}.": LogNotice.BOUNDARY_DATE_ROWS,
}
_BLOCKING_ISSUE_PATTERNS = {
    (
        "{share:percent} of some rows of '{arm}' repeat a user and a time, against "
        "{reference_share:percent} in '{reference_arm}'. Drop them with{}"
    ): LogNotice.POSSIBLE_DUPLICATES,
    "each row's counts are above the one's before{}": LogNotice.POSSIBLE_RUNNING_TOTALS,
    "{share:percent} of the clicked rows follow an unclicked row{}": LogNotice.POSSIBLE_CLICK_ROWS,
    "each row is an event, of the kinds {names}. Say which are which{}": (
        LogNotice.UNKNOWN_EVENT_ROLES
    ),
    "the log holds the experiments {names}, and these figures are of '{experiment}'. Choose{}": (
        LogNotice.SEVERAL_EXPERIMENTS
    ),
    (
        "--{parameter} falls within {date}, and rows have only dates{} "
        "Leave it out with --{} {suggested_date}"
    ): LogNotice.BOUNDARY_WITHIN_DATE,
    "the arms never ran at the same time{}": LogNotice.NO_CONCURRENT_ARMS,
    "{share:percent} of an arm's users are in another too{}": LogNotice.MANY_MULTI_ARM_USERS,
    "no day's new users entered every arm{}": LogNotice.NO_COMPLETE_COHORT,
    "each arm always runs at the same times of day{}": LogNotice.TIME_OF_DAY_CONFOUNDING,
    "each scene has one arm at a time{}": LogNotice.PER_SCENE_SWITCHBACK,
}
_COUNTED_NOUN_FIELDS = {
    LogNotice.MERGED_FLOAT_IDS: "column",
    LogNotice.UNMATCHED_EVENTS: "role",
    LogNotice.STRAY_ARMS: "unit",
}
_NAME_LIST_PATTERN = r"'(?P<names>.*?)'(?: and (?P<omitted_count>[\d,]+) more)?"
_EVENT_PATTERN = (
    rf"(?P<count>[\d,]+) (?P<role>impression|click|order)s? \({_NAME_LIST_PATTERN}\)(?:; |$)"
)
_STRING_LITERAL_PATTERN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def parse_log_notice(text: str) -> Notice | None:
    """Return the notice that `text` was written for, or None if it is not about a log."""
    match = match_text(text, _WARNING_PATTERNS | _BLOCKING_ISSUE_PATTERNS)
    if match is None:
        return None
    code, values = match
    if "names" in values:
        name_list = re.fullmatch(_NAME_LIST_PATTERN, values["names"], re.DOTALL)
        if name_list is None:
            return None
        values |= _parse_name_list(name_list)
    if field := _COUNTED_NOUN_FIELDS.get(code):
        values[field] = values[field].removesuffix("s")
    match code:
        case LogNotice.SKIPPED_SHEET:
            values["is_hidden"] = values.pop("sheet_kind") == "hidden sheet"
        case LogNotice.EVENT_ROWS:
            values["events"] = _parse_events(values["events"])
            values.setdefault("other_count", 0)
        case LogNotice.SIMILAR_NAMES:
            literals = re.findall(_STRING_LITERAL_PATTERN, values.pop("name_literals"))
            values["names"] = list(map(ast.literal_eval, literals))
    return create_notice(code, **values)


def _parse_events(text: str) -> dict[str, dict[str, Any]]:
    """Parse text such as `1,600 impressions ('view'); 559 clicks ('tap')`."""
    return {
        match["role"]: {"count": _parse_integer(match["count"]), **_parse_name_list(match)}
        for match in re.finditer(_EVENT_PATTERN, text, re.DOTALL)
    }


def _parse_name_list(match: re.Match[str]) -> dict[str, Any]:
    """Parse a match of `_NAME_LIST_PATTERN`, such as `'a', 'b' and 3 more`."""
    names = match["names"].split("', '")
    omitted_count = _parse_integer(match["omitted_count"] or "0")
    return {"names": names, "name_count": len(names) + omitted_count}


def _parse_integer(text: str) -> int:
    return int(text.replace(",", ""))
