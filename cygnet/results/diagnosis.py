"""The result of `diagnose`."""

from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.reports.diagnosis import DiagnosisReport, UpliftGroup
from cygnet.display.terminal.diagnosis import print_diagnosis
from cygnet.results.base import PrintableResult
from cygnet.results.frames import flatten_to_frame

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart


class DiagnosisResult(DiagnosisReport, PrintableResult):
    """The result of `diagnose`. `DiagnosisReport` documents its fields."""

    @property
    def groups(self) -> pd.DataFrame:
        """The predicted and the true uplift, with one row for each model and quintile."""
        frames = {
            name: flatten_to_frame(UpliftGroup, model.groups) for name, model in self.models.items()
        }
        return pd.concat(frames, names=["model", "group"])

    @property
    def qini(self) -> pd.DataFrame:
        """The Qini curves: each model's gain per decision, by the share that is re-freshed."""
        return pd.DataFrame({name: dict(model.qini) for name, model in self.models.items()})

    def print(self) -> None:
        print_diagnosis(self)

    def plot(self) -> Chart:
        """Return the Qini curves as an Altair chart."""
        from cygnet.display.charts import models

        return models.plot_qini_curves(self)
