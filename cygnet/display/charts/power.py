"""The chart of a power analysis."""

import altair as alt
import pandas as pd

from cygnet.analysis.reports.power import PowerReport
from cygnet.display.charts.components import SHARE_AXIS, encode_arms


def plot_power(report: PowerReport, table: pd.DataFrame) -> alt.Chart:
    """Plot power against users for the longest test, with CUPED if there is a pre-period."""
    is_longest = table["days"] == table["days"].max()
    is_best_estimator = table["cuped"] == table["cuped"].any()
    labels = {arm: arm for arm in (report.control, *report.true_lifts)}
    data, colour = encode_arms(labels, table[is_longest & is_best_estimator])
    chart: alt.Chart = alt.Chart(data[["users", "power", "label"]], height=300).mark_line(
        point=True
    )
    return chart.encode(
        x=alt.X("users:Q", title="Users", scale=alt.Scale(type="log")),
        y=alt.Y("power:Q", title="Power", axis=SHARE_AXIS),
        color=colour,
    )
