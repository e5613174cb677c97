"""Print the fit report of `calibrate`."""

from rich.table import Table
from rich.text import Text

from cygnet.analysis.reports.calibration import CalibrationReport
from cygnet.display.formatting import MISSING_VALUE_TEXT
from cygnet.display.terminal.tables import create_console, create_table, print_footer
from cygnet.display.text.calibration import (
    describe_fitted_world,
    describe_holdout_split,
    format_parameter_estimate,
)

_STATUS_BY_IS_CLOSE = {
    True: Text("close", "green"),
    False: Text("off", "red"),
    None: Text(MISSING_VALUE_TEXT),
}


def print_calibration(report: CalibrationReport) -> None:
    """Print the fit measures, the fitted parameters, the assumptions and the warnings."""
    console = create_console()
    console.print(_build_measure_table(report))
    if report.strengths:
        console.print(_build_parameter_table(report))
    notes = [
        *describe_fitted_world(report),
        "The scenario is fitted on all days. The log does not determine these, so they are "
        "assumed:",
        *(f"  {text}" for text in report.defaults),
    ]
    if report.theme_assumed:
        notes.append(f"Theme assumed, because `like` is empty: {', '.join(report.theme_assumed)}.")
    print_footer(notes, report.warnings, _describe_output_files(report))


def _build_measure_table(report: CalibrationReport) -> Table:
    table = create_table(describe_holdout_split(report), "", "Log", "Simulated", "Gap", "")
    for measure in report.measures.values():
        status = _STATUS_BY_IS_CLOSE[measure.close]
        table.add_row(measure.name, measure.log, measure.simulated, measure.text, status)
    return table


def _build_parameter_table(report: CalibrationReport) -> Table:
    table = create_table("Fitted on all days, with 95% intervals", "behaviour.", "Estimate")
    for name, estimate in report.strengths.items():
        table.add_row(name, format_parameter_estimate(estimate))
    return table


def _describe_output_files(report: CalibrationReport) -> str:
    if report.path is None:
        return ""
    directory = f" and {report.folder}, which is as private as the log" if report.folder else ""
    return f"Wrote {report.path}{directory}. Next: cygnet run {report.path}"
