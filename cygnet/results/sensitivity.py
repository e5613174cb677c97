"""The result of `sweep` with `vary`."""

from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.reports.sensitivity import SensitivityPoint, SensitivityReport
from cygnet.display.terminal.tuning import print_sensitivity
from cygnet.results.base import PrintableResult
from cygnet.results.frames import flatten_to_frame

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart


class SensitivityResult(SensitivityReport, PrintableResult):
    """The result of `sweep` with `vary`. `SensitivityReport` documents its fields."""

    @property
    def table(self) -> pd.DataFrame:
        """One row for each value of the setting and each arm."""
        return flatten_to_frame(SensitivityPoint, self.points)

    def print(self) -> None:
        print_sensitivity(self)

    def plot(self) -> Chart:
        """Return the lifts as an Altair chart. Raises `InputError` if there are none."""
        from cygnet.display.charts import components, lifts

        table = self.table.rename(columns={"setting": "group"})
        labels = {arm: arm for arm in (self.control, *table["arm"])}
        return components.require_chart(lifts.plot_lift_by_group(labels, table, "clicks_lift"))
