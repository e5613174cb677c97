"""Recover notices from stored warnings, doubts and notes."""

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.store.migrations.log_notices import parse_log_notice
from cygnet.store.migrations.score_notices import parse_score_notice
from cygnet.store.migrations.text_patterns import match_text

_NOTICE_PATTERNS = {
    "{setting}: {count:int} left out, for a start after the test. Its first day is day 0.": (
        RunNotice.STARTS_AFTER_EXPERIMENT
    ),
    "The control was {before}, and is now {after}.": RunNotice.CONTROL_CHANGED,
    "A real log has no settings to compare.": RunNotice.NO_SETTINGS,
    "The file {path} changed between the runs.": RunNotice.FILE_CHANGED,
    "Libraries changed ({versions}), which can move results.": RunNotice.LIBRARIES_CHANGED,
    "Cygnet's code changed between the runs, which can move results.": RunNotice.CODE_CHANGED,
}


def parse_notice(text: str) -> Notice:
    """Return the notice that `text` was written for. Unknown text is kept as it is."""
    if notice := parse_score_notice(text):
        return notice
    if match := match_text(text, _NOTICE_PATTERNS):
        code, values = match
        if code == RunNotice.LIBRARIES_CHANGED:
            changes = (change.split() for change in values["versions"].split(", "))
            values["versions"] = {name: [old, new] for name, old, _, new in changes}
        return create_notice(code, **values)
    return parse_log_notice(text) or create_notice(RunNotice.STORED_TEXT, text=text)
