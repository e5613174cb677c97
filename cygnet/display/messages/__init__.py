"""The wording of every reason and notice code, one module for each domain."""

from collections.abc import Iterable

from cygnet.analysis.notices import Notice
from cygnet.display.flags import render_with_flags
from cygnet.display.messages import calibration, evaluation, logs, runs, scores, tuning
from scenarios.messages import Message, join_messages

NOTICE_FORMATTERS = {
    code: formatter
    for module in (calibration, evaluation, logs, runs, scores, tuning)
    for code, formatter in module.NOTICE_FORMATTERS.items()
}


def describe_notice(notice: Notice) -> Message:
    """Return the notice as one or more full sentences."""
    return Message(NOTICE_FORMATTERS[notice.code](**notice.values))


def describe_notices(notices: Iterable[Notice]) -> Message:
    """Return the notices as one paragraph."""
    return join_messages(" ", map(describe_notice, notices))


def format_notices(notices: Iterable[Notice]) -> list[str]:
    """Return each notice as text, with parameters spelled as command-line flags."""
    return [render_with_flags(describe_notice(notice)) for notice in notices]
