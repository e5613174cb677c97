"""Add codes to the results of model checks that were stored with text only.

A check is added to a run after the run is stored, so a run of an old format can hold checks in
either form. The content therefore decides what to migrate, and the manifest does not.
"""

from typing import Any

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.evaluation import EvaluationNotice
from cygnet.store.migrations.notices import parse_notice
from cygnet.store.migrations.reasons import add_reason_codes
from cygnet.store.migrations.text_patterns import match_text

_WARNING_PATTERNS = {"No scene of the test is cold.": EvaluationNotice.NO_COLD_TEST_SCENES}
_OUTCOME_PATTERNS = dict.fromkeys(
    ["clicks within {horizon:int} impressions", "clicks in the rest of the session"]
)


def migrate_check(name: str, check: Any) -> Any:
    """Return the parsed JSON of the check `name`, as the current format."""
    check = add_reason_codes(check)
    if name == "auc" and "notices" not in check:
        check["notices"] = list(map(_parse_warning, check["warnings"]))
    if name == "uplift":
        for model in check["models"].values():
            if "horizon" not in model and (
                match := match_text(model["outcome"], _OUTCOME_PATTERNS)
            ):
                _, values = match
                model["horizon"] = values.get("horizon")
    return check


def _parse_warning(text: str) -> Notice:
    if match := match_text(text, _WARNING_PATTERNS):
        code, values = match
        return create_notice(code, **values)
    return parse_notice(text)
