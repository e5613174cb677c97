"""Print the result of `diagnose`."""

from cygnet.analysis.reports.diagnosis import DiagnosisReport
from cygnet.display.formatting import format_interval
from cygnet.display.terminal.tables import create_console, create_table


def print_diagnosis(diagnosis: DiagnosisReport) -> None:
    console = create_console()
    for name, model in diagnosis.models.items():
        title = f"{name}: the uplift of a re-fresh, in {model.outcome}"
        table = create_table(title, "Quintile of decisions", "Predicted", "True")
        for number, group in enumerate(model.groups, start=1):
            table.add_row(
                str(number), f"{group.predicted:+.4f}", format_interval(group.true, "+.4f")
            )
        auuc = format_interval(model.auuc, "+.4f")
        console.print(table, f"Area between the Qini curve and a random policy (AUUC): {auuc}")
