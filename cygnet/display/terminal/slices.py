"""Print a run by group: one metric by a slice, or latency by class of user."""

from collections.abc import Sequence

from rich.table import Table

from cygnet.analysis.experiment_data import CUMULATIVE, HOUR_OF_DAY
from cygnet.analysis.reports.latency import GroupLatency, LatencyReport
from cygnet.analysis.reports.run import BreakdownReport
from cygnet.display.formatting import format_number, format_optional, format_percent
from cygnet.display.terminal.lift_views import (
    collect_lifts,
    get_lift_columns,
    list_missing_value_notes,
)
from cygnet.display.terminal.tables import (
    INTERVALS_NOTE,
    create_console,
    create_table,
    format_lift_cell,
    print_footer,
)


def print_breakdown(breakdown: BreakdownReport) -> None:
    console, metric, control = create_console(), breakdown.definition, breakdown.control
    treatments = {arm: results for arm, results in breakdown.arms.items() if arm != control}
    all_results = [result for results in treatments.values() for result in results]
    lift_columns = get_lift_columns(all_results, breakdown.unit)
    lift_labels = [term.label for term in lift_columns.values()]
    is_cumulative = breakdown.by == CUMULATIVE
    group_label = "Up to day" if is_cumulative else breakdown.by.replace("_", " ").capitalize()
    console.print(breakdown.name, style="bold")
    for arm, results in treatments.items():
        title = f"{metric.label}: {arm} against {control}"
        table = create_table(title, group_label, control, arm, *lift_labels)
        for control_result, result in zip(breakdown.arms[control], results, strict=True):
            table.add_row(
                result.group,
                format_optional(control_result.value, metric.pattern),
                format_optional(result.value, metric.pattern),
                *(
                    format_lift_cell(getattr(result, field), metric.less_is_better)
                    for field in lift_columns
                ),
            )
        console.print(table)
    notes = [metric.meaning, INTERVALS_NOTE]
    if is_cumulative:
        notes.append("The split test's intervals stay valid however often you look.")
    notes += list_missing_value_notes(collect_lifts(all_results))
    print_footer(notes, breakdown.warnings)


def print_latency_breakdown(breakdown: LatencyReport) -> None:
    for arm, rows in breakdown.arms.items():
        title = f"{arm} against {breakdown.control}, in the first replicate's full rollout"
        create_console().print(build_latency_table(title, rows))
    p99_note = "p99 is from the group's worst hour. For a phone class, it includes inference."
    print_footer([INTERVALS_NOTE, p99_note])


def build_latency_table(title: str, rows: Sequence[GroupLatency]) -> Table:
    table = create_table(title, "Users", "Clicks per user", "Re-fresh", "Timeouts", "p99 ms")
    for row in rows:
        limit = f" of {row.limit_ms:g}" if row.limit_ms else ""
        table.add_row(
            row.group if row.by == HOUR_OF_DAY else f"{row.by}: {row.group}",
            format_lift_cell(row.gain),
            format_percent(row.refresh_rate, digits=1),
            format_percent(row.timeout_rate, digits=1),
            format_number(row.p99_ms, 0) + limit,
        )
    return table
