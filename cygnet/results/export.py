"""The result of `export`."""

import json

from cygnet.analysis.reports.export import ExportReport
from cygnet.display.terminal.tuning import print_export
from cygnet.results.base import PrintableResult


class ExportResult(ExportReport, PrintableResult):
    """The result of `export`. `ExportReport` documents its fields."""

    def to_json(self) -> str:
        """Return what `--json` prints: the report, with the bundle's path under `export`."""
        return json.dumps({"export": str(self.path), **self.model_dump(exclude={"path"})}, indent=2)

    def print(self) -> None:
        print_export(self)
