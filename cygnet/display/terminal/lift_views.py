"""Which kinds of lift a table shows, and footnotes for the missing ones."""

from collections.abc import Iterable, Sequence

from cygnet.analysis.reports.run import MetricResult
from cygnet.display import glossary
from cygnet.display.formatting import MISSING_VALUE_TEXT
from cygnet.stats.estimates import Estimate, Lift
from cygnet.stats.missing_reasons import MissingReason

_SUPPRESSED_MISSING_REASONS = (
    MissingReason.CONTROL_ARM,
    MissingReason.NO_PRE_PERIOD,
    MissingReason.NO_FULL_ROLLOUT,
)


def get_lift_columns(results: Sequence[MetricResult], unit: str) -> dict[str, glossary.Term]:
    """Return the term of each lift field of `MetricResult` that applies to all `results`."""
    columns = {"lift": glossary.SPLIT_TEST}
    if all(result.is_adjusted for result in results):
        columns["cuped_lift"] = glossary.get_adjustment_term(unit)
    if all(result.has_full_rollout for result in results):
        columns["true_lift"] = glossary.FULL_ROLLOUT
    return columns


def collect_lifts(results: Iterable[MetricResult]) -> list[Lift]:
    return [
        lift for result in results for lift in (result.lift, result.cuped_lift, result.true_lift)
    ]


def list_missing_value_notes(estimates: Iterable[Estimate], arm: str | None = None) -> list[str]:
    """Return one footnote with the reasons why estimates are missing, or none."""
    reasons = dict.fromkeys(
        estimate.reason
        for estimate in estimates
        if estimate.reason and estimate.reason_code not in _SUPPRESSED_MISSING_REASONS
    )
    subject = f"{MISSING_VALUE_TEXT} for {arm}" if arm else MISSING_VALUE_TEXT
    return [f"{subject}: {'; '.join(reasons)}."] if reasons else []
