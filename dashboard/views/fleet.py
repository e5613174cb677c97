"""The Budget page's section on the GPU load and the latency of a run's own arms."""

import pandas as pd
import streamlit as st

from cygnet.display import glossary
from cygnet.display.charts import serving
from cygnet.display.text.scenarios import describe_incident
from dashboard import fields, widgets
from dashboard.run_view import RunView
from dashboard.widgets import Column
from scenarios.schema import Scenario
from sim.clock import DAY_S
from sim.incidents import list_incident_intervals

_LATENCY_COLUMNS = {
    "arm": Column("Arm"),
    "by": Column("Grouped by"),
    "group": Column("Group"),
    **widgets.build_lift_columns("gain", "Clicks per user"),
    "refresh_rate": Column("Re-fresh rate", "%.1f%%"),
    "timeout_rate": Column("Timeouts", "%.1f%%"),
    "p99_ms": Column("p99 latency", "%.0f ms", glossary.P99_LATENCY.definition),
}
# The column of `Run.hours`, the title and the number format of each chart.
_HOURLY_CHARTS = (("utilisation", "GPU load", ".0%"), ("p99_ms", "p99 latency (ms)", ",.0f"))


def render_fleet_section(view: RunView, scenario: Scenario) -> None:
    run = view.run
    incidents = pd.DataFrame(
        [
            (start_s / DAY_S, end_s / DAY_S, describe_incident(incident))
            for start_s, end_s, incident in list_incident_intervals(scenario)
        ],
        columns=["day", "end", "what"],
    )
    for cell, chart_spec in zip(st.columns(2, gap="large"), _HOURLY_CHARTS, strict=True):
        with cell:
            chart = serving.plot_hourly_metric(run.report, run.hours, *chart_spec, incidents)
            widgets.render_chart(chart)
    widgets.render_csv_download(run.hours, view.build_file_stem("hours"))
    if fields.render_url_toggle("Show latency by network, phone and hour", "waits"):
        widgets.render_table(run.who_waits().table, _LATENCY_COLUMNS, view.build_file_stem("waits"))
