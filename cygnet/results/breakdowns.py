"""The tables that slice a run: one metric by group, and latency by class of user."""

from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.experiment_data import CUMULATIVE
from cygnet.analysis.reports.latency import GroupLatency, LatencyReport
from cygnet.analysis.reports.run import BreakdownReport, MetricResult
from cygnet.display.terminal.slices import print_breakdown, print_latency_breakdown
from cygnet.display.text.runs import describe_missing_lifts
from cygnet.results.base import PrintableResult
from cygnet.results.frames import flatten_by_arm

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart


class Breakdown(BreakdownReport, PrintableResult):
    """The result of `Run.breakdown`. `BreakdownReport` documents its fields."""

    @property
    def table(self) -> pd.DataFrame:
        """One row for each arm and group."""
        return flatten_by_arm(MetricResult, self.arms)

    def print(self) -> None:
        print_breakdown(self)

    def plot(self) -> Chart:
        """Return the lifts by group as an Altair chart. Raises `InputError` if there are none."""
        from cygnet.display.charts import components, lifts

        plot = lifts.plot_cumulative_lift if self.by == CUMULATIVE else lifts.plot_lift_by_group
        table, column = self.table, self.decision_lift_column
        chart = plot(self.labels, table, column)
        return components.require_chart(chart, describe_missing_lifts(table, column))


class LatencyBreakdown(LatencyReport, PrintableResult):
    """The result of `Run.who_waits`. `LatencyReport` documents its fields."""

    @property
    def table(self) -> pd.DataFrame:
        """One row for each arm and each network class, phone class and hour of the day."""
        return flatten_by_arm(GroupLatency, self.arms)

    def print(self) -> None:
        print_latency_breakdown(self)

    def plot(self) -> Chart:
        """Return each group's gain as an Altair chart. Raises `InputError` if there are none."""
        from cygnet.display.charts import components, lifts

        labels = {arm: arm for arm in (self.control, *self.arms)}
        return components.require_chart(lifts.plot_lift_by_group(labels, self.table, "gain"))
