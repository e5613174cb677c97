"""Print a sweep, a sensitivity analysis and an export."""

from pathlib import Path

from rich.table import Table
from rich.text import Text

from cygnet.analysis.experiment_data import HOUR_OF_DAY
from cygnet.analysis.reports.export import ExportReport
from cygnet.analysis.reports.sensitivity import SensitivityReport
from cygnet.analysis.reports.sweep import SweepPoint, SweepReport
from cygnet.display.formatting import (
    format_count,
    format_daily_estimate,
    format_number,
    format_optional,
    format_percent,
)
from cygnet.display.terminal.slices import build_latency_table
from cygnet.display.terminal.tables import (
    INTERVALS_NOTE,
    SERVICE_COLUMNS,
    SERVICE_NOTE,
    create_console,
    create_table,
    format_lift_cell,
    format_service_cells,
    print_footer,
)
from cygnet.display.text.tuning import format_point_label
from scenarios.schema import Scenario

_GPUS_NOTE = (
    "GPUs is the smallest fleet that serves all of a point's requests within the limits. "
    "! marks a point that exceeds the limits on this fleet."
)
_ESTIMATE_NOTE = (
    "~ marks an estimate from the policy's response curve and the queue model. "
    "The other points are simulated in full."
)


def print_sweep(
    report: SweepReport, scenario: Scenario, path: Path, extra_warnings: list[str]
) -> None:
    """Print the recommendation and the points. `extra_warnings` follow the report's warnings."""
    console = create_console()
    limit_ms = scenario.fleet.max_p99_ms
    limit = "no p99 limit" if limit_ms is None else f"p99 at most {limit_ms:g} ms"
    console.print(
        Text(scenario.name, "bold")
        + f": {report.cloud} on {format_count(scenario.fleet.gpus, 'GPU')}, "
        + f"{scenario.users.daily_active:,} daily users, {limit}"
    )
    recommendation = report.recommended
    console.print(f"\n{recommendation.reason}", style="bold")
    if recommendation.best_fleet:
        console.print(recommendation.best_fleet.reason, style="bold")
    console.print(*_build_point_tables([report.baseline, *report.points]))
    for point in report.points:
        is_recommended = (
            point.policy == recommendation.policy and point.epsilon == recommendation.epsilon
        )
        if is_recommended and point.waits:
            title = (
                f"Latency by class of user, for {format_point_label(point.policy, point.epsilon)}"
            )
            groups = [group for group in point.waits if group.by != HOUR_OF_DAY]
            console.print(build_latency_table(title, groups))
    replicates_note = (
        f"Gains span {format_count(scenario.replicates, 'replicate')}. "
        "Re-fresh rates and serving figures are from the first replicate."
    )
    notes = [INTERVALS_NOTE, replicates_note, SERVICE_NOTE, _GPUS_NOTE]
    if any(point.is_estimate for point in report.points):
        notes.insert(0, _ESTIMATE_NOTE)
    print_footer(notes, [*report.warnings, *extra_warnings], f"Stored in {path}.")


def print_export(report: ExportReport) -> None:
    """Print the simulated result of the exported policy, and the bundle's directory."""
    console = create_console()
    console.print("The exported policy, in the replicate that its models were trained on:")
    console.print(*_build_point_tables([report.simulated]))
    print_footer([INTERVALS_NOTE, SERVICE_NOTE], report.warnings, f"Exported to {report.path}.")


def print_sensitivity(report: SensitivityReport) -> None:
    """Print each arm's lifts at each value of the setting, and its conclusion."""
    console = create_console()
    for arm, conclusion in report.conclusions.items():
        title = f"{arm} over {report.control}, in a full rollout (simulated)"
        table = create_table(title, report.key, "CTR", "Clicks per user")
        for point in report.points:
            if point.arm == arm:
                cells = map(format_lift_cell, (point.ctr_lift, point.clicks_lift))
                table.add_row(point.setting, *cells)
        console.print(table)
        console.print(conclusion, style="bold")
    print_footer([INTERVALS_NOTE])


def _build_point_tables(points: list[SweepPoint]) -> list[Table]:
    """Return the tables of gains, serving figures and net values, omitting any that is empty."""
    tables = (_build_gain_table(points), _build_serving_table(points), _build_value_table(points))
    return [table for table in tables if table.rows]


def _build_gain_table(points: list[SweepPoint]) -> Table:
    title = "Gain over policy device, in a full rollout"
    table = create_table(title, "Policy", "ε", "Re-fresh rate", "Clicks per user", "CTR")
    for point in points:
        if point.policy != "device":
            table.add_row(
                *_format_label_cells(point),
                format_percent(point.refresh_rate, digits=1),
                format_lift_cell(point.gain),
                format_lift_cell(point.ctr_gain),
            )
    return table


def _build_serving_table(points: list[SweepPoint]) -> Table:
    table = create_table("Serving load and cost", "Policy", "ε", *SERVICE_COLUMNS, "GPUs")
    for point in points:
        gpus_cell = str(point.gpus_needed or "unreachable")
        if not point.within_limits:
            gpus_cell = f"! {gpus_cell}"
        table.add_row(*_format_label_cells(point), *format_service_cells(point.service), gpus_cell)
    return table


def _build_value_table(points: list[SweepPoint]) -> Table:
    columns = ("GPU cost", "Extra orders", "Net value", "Breaks even at")
    table = create_table("Value per day, against policy device", "Policy", "ε", *columns)
    for point in points:
        if point.net_value and point.extra_orders and point.epsilon:
            table.add_row(
                *_format_label_cells(point),
                format_number(point.provisioned_cost, 0),
                format_daily_estimate(point.extra_orders),
                format_daily_estimate(point.net_value),
                format_optional(point.break_even, ".3g"),
            )
    return table


def _format_label_cells(point: SweepPoint) -> tuple[str, str]:
    return point.policy, f"{point.epsilon:g}{' ~' if point.is_estimate else '  '}"
