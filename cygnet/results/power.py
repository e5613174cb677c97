"""The result of `power`."""

from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.reports.power import PowerReport, PowerRow
from cygnet.display.terminal.power import print_power
from cygnet.results.base import PrintableResult
from cygnet.results.frames import flatten_to_frame

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart


class PowerResult(PowerReport, PrintableResult):
    """The result of `power`. `PowerReport` documents its fields."""

    @property
    def table(self) -> pd.DataFrame:
        """One row for each arm, size, duration and adjustment."""
        return flatten_to_frame(PowerRow, self.rows)

    def print(self) -> None:
        print_power(self)

    def plot(self) -> Chart:
        """Return power against the number of users, as an Altair chart."""
        from cygnet.display.charts import components, power

        return components.require_chart(power.plot_power(self, self.table))
