"""The result of `calibrate`."""

from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.reports.calibration import CalibrationReport, FitMeasure
from cygnet.display.terminal.calibration import print_calibration
from cygnet.results.base import PrintableResult
from cygnet.results.frames import flatten_to_frame

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart


class CalibrationResult(CalibrationReport, PrintableResult):
    """The result of `calibrate`. `CalibrationReport` documents its fields."""

    @property
    def table(self) -> pd.DataFrame:
        """One row for each fit measure."""
        return flatten_to_frame(FitMeasure, list(self.measures.values()))

    def to_json(self) -> str:
        """Return what the command prints with `--json`, which is every field except `yaml`."""
        return self.model_dump_json(indent=2, exclude={"yaml"})

    def print(self) -> None:
        print_calibration(self)

    def plot(self) -> Chart:
        """Return an Altair chart of the fit: CTR by scene, or else traffic by hour."""
        from cygnet.display.charts import components, models

        return components.require_chart(
            models.plot_scene_ctr_fit(self) or models.plot_hourly_traffic_fit(self)
        )
