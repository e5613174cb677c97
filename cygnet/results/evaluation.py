"""The result of `evaluate`."""

from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.reports.evaluation import EvaluationReport, ModelReport
from cygnet.display.colours import assign_colours
from cygnet.display.terminal.evaluation import print_evaluation
from cygnet.results.base import PrintableResult
from cygnet.results.frames import flatten_to_frame

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart


class EvaluationResult(EvaluationReport, PrintableResult):
    """The result of `evaluate`. `EvaluationReport` documents its fields."""

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model, with the fields of `ModelReport` as columns."""
        frame = flatten_to_frame(ModelReport, list(self.models.values()))
        return frame.set_axis(pd.Index(list(self.models), name="model"))

    def print(self) -> None:
        print_evaluation(self)

    def plot(self) -> Chart:
        """Return the models' AUCs as an Altair chart. Raises `InputError` if there are none."""
        from cygnet.display.charts import components, models

        colours = assign_colours(model.label for model in self.models.values())
        return components.require_chart(models.plot_aucs(self, "auc", colours))
