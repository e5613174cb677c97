"""The wording of the notices about a user's table of scores."""

from cygnet.analysis.notices.scores import ScoresNotice
from cygnet.display.formatting import format_count
from cygnet.display.messages.types import NoticeFormatters


def _describe_coverage_gaps(
    arm: str,
    unscored_item_count: int = 0,
    item_count: int = 0,
    unscored_user_count: int = 0,
    user_count: int = 0,
    unscored_scene_count: int = 0,
    unused_row_count: int = 0,
) -> str:
    sentences = [f"The score table of {arm} does not fully match the fitted world."]
    if unscored_item_count:
        sentences.append(
            f"{unscored_item_count:,} of {format_count(item_count, 'item')} have no score, and "
            "are ranked last."
        )
    if unscored_user_count:
        sentences.append(
            f"{unscored_user_count:,} of {format_count(user_count, 'user')} have no score of their "
            "own, and get each item's score for all users, or else its mean score."
        )
    if unscored_scene_count:
        sentences.append(
            f"{unscored_scene_count:,} of the test's scenes have no score, and keep the "
            "retriever's order."
        )
    if unused_row_count:
        sentences.append(
            f"Ignored {format_count(unused_row_count, 'row')} with an unknown item, user or scene."
        )
    return " ".join(sentences)


NOTICE_FORMATTERS: NoticeFormatters = {ScoresNotice.SCORE_COVERAGE_GAPS: _describe_coverage_gaps}
