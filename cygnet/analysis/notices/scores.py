"""Codes of the notices about a user's table of scores."""

from enum import StrEnum, auto


class ScoresNotice(StrEnum):
    """Comments list each code's values. `arm` is an arm's label, and a missing count is 0."""

    # arm, unscored_item_count, item_count, unscored_user_count, user_count, unscored_scene_count,
    # unused_row_count
    SCORE_COVERAGE_GAPS = auto()
