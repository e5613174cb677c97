"""Tests of the notice about a score table's coverage gaps."""

import pytest

from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.notices.scores import ScoresNotice
from cygnet.display.messages import describe_notice
from cygnet.pipeline.score_table import ScoreCoverage
from cygnet.store.migrations.notices import parse_notice

COVERAGE = ScoreCoverage(
    unscored_item_count=1_200,
    item_count=3_000,
    unscored_user_count=4,
    user_count=50,
    unscored_scene_count=2,
    unused_row_count=1,
)
NOTICE = create_notice(ScoresNotice.SCORE_COVERAGE_GAPS, arm="mine", **COVERAGE._asdict())


def test_coverage_notice_states_every_count():
    text = str(describe_notice(NOTICE))
    for expected in ("mine", "1,200 of 3,000 items", "4 of 50 users", "2 of the test's", "1 row "):
        assert expected in text


def test_stored_coverage_warning_is_migrated_to_a_notice():
    stored_text = (
        "The scores of mine: 1,200 of 3,000 items have no score, and come last; 4 of 50 users have "
        "no score of their own, and get each item's score for anyone, or else its mean; 2 of the "
        "test's scenes have no score, and keep the retriever's order; 1 row with an item, user or "
        "scene that was not learned go unused."
    )
    assert parse_notice(stored_text) == NOTICE


@pytest.mark.parametrize(
    ("clause", "expected_code"),
    [
        ("3 of 9 items have no score, and come last", ScoresNotice.SCORE_COVERAGE_GAPS),
        ("an unknown clause", RunNotice.STORED_TEXT),
    ],
)
def test_stored_warning_with_one_clause_can_be_described(clause, expected_code):
    notice = parse_notice(f"The scores of mine: {clause}.")
    assert notice.code == expected_code
    assert "mine" in str(describe_notice(notice))
