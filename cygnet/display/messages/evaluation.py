"""The wording of the notices about `evaluate`."""

from cygnet.analysis.notices.evaluation import EvaluationNotice
from cygnet.display.messages.types import NoticeFormatters

NOTICE_FORMATTERS: NoticeFormatters = {
    EvaluationNotice.NO_COLD_TEST_SCENES: lambda: "The test rows include no cold scene.",
}
