"""Recover the notice from a stored warning about a table of scores."""

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.scores import ScoresNotice
from cygnet.store.migrations.text_patterns import match_text

_SENTENCE_PATTERNS = {"The scores of {arm}: {clauses}.": ScoresNotice.SCORE_COVERAGE_GAPS}
# A clause has values, but no code of its own.
_CLAUSE_PATTERNS = dict.fromkeys(
    (
        "{unscored_item_count:int} of {item_count:int} item{} have no score, and come last",
        "{unscored_user_count:int} of {user_count:int} user{} have no score of their own, "
        "and get each item's score for anyone, or else its mean",
        "{unscored_scene_count:int} of the test's scenes have no score, "
        "and keep the retriever's order",
        "{unused_row_count:int} row{} with an item, user or scene that was not learned go unused",
    )
)


def parse_score_notice(text: str) -> Notice | None:
    """Return the notice that `text` was written for, or None if it is not about a score table."""
    if not (sentence_match := match_text(text, _SENTENCE_PATTERNS)):
        return None
    code, values = sentence_match
    for clause in values.pop("clauses").split("; "):
        if not (clause_match := match_text(clause, _CLAUSE_PATTERNS)):
            return None
        _, counts = clause_match
        values |= counts
    return create_notice(code, **values)
