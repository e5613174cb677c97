"""`compare`: the differences between two runs."""

from cygnet.analysis.comparison import compare_runs
from cygnet.analysis.reports.run import RunComparison
from cygnet.display.text import add_text
from cygnet.results.runs import Run


def compare(before: Run, after: Run) -> RunComparison:
    """Compare two runs' settings, and each arm that both of them have.

    Args:
        before: The earlier run, or a view of it.
        after: The later one. If it is a view with a metric, the lifts are of that metric.

    Returns:
        The changed settings, each arm's change, and notes on other differences.

    Raises:
        InputError: One of the runs is damaged.
    """
    comparison = compare_runs(
        str(before.path),
        (before.report, after.report),
        (before.trial, after.trial),
        before.manifest.iter_differences(after.manifest),
    )
    return add_text(comparison)
