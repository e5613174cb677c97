"""The report of how well a fitted world matches its log, with a button to run its scenario."""

from pathlib import Path

import pandas as pd
import streamlit as st

from cygnet.display.charts import models as charts
from cygnet.display.text.calibration import (
    describe_fitted_world,
    describe_holdout_split,
    format_parameter_estimate,
)
from cygnet.results.calibration import CalibrationResult
from dashboard import widgets
from dashboard.text import escape_markdown
from dashboard.views.forms import log_inputs
from dashboard.views.forms.scenario import render_scenario_actions
from dashboard.widgets import Column
from scenarios.loader import parse_scenario
from scenarios.models import SCORES_PREFIX
from scenarios.yaml_io import dump_yaml

_MEASURE_COLUMNS = {
    "name": Column("Measure"),
    "log": Column("Log"),
    "simulated": Column("Simulated"),
    "text": Column("Gap"),
    "close": Column("Fit"),
}
_PARAMETER_COLUMNS = {
    "name": Column("Behaviour setting"),
    "strength": Column("Estimate, with its 95% interval"),
}


def render_calibration_report(result: CalibrationResult) -> None:
    widgets.render_section_header(describe_holdout_split(result))
    widgets.render_warnings(result.notices)
    measures = result.table
    measures = measures.assign(close=measures["close"].map({True: "Close", False: "Off"}))
    widgets.render_table(measures, _MEASURE_COLUMNS, "fit")
    left_cell, right_cell = st.columns(2, gap="large")
    with left_cell:
        widgets.render_chart(charts.plot_hourly_traffic_fit(result))
    with right_cell:
        widgets.render_chart(
            charts.plot_scene_ctr_fit(result),
            "No scene has enough impressions in both the fitted and the held-out days.",
        )
    _render_parameters(result)

    yaml_text = result.yaml
    if result.folder:
        text = f"The fitted world is in {result.folder}. Keep it as private as the log."
        st.caption(escape_markdown(text))
        tooltip = (
            "Adds your own ranker as another arm. The file needs the columns item and score, and "
            "may have user and scene."
        )
        if scores_path := log_inputs.render_file_input("table of scores", tooltip):
            yaml_text = _add_scores_arm(yaml_text, scores_path)
    render_scenario_actions(parse_scenario(yaml_text.encode(), "the scenario"), yaml_text)


def _render_parameters(result: CalibrationResult) -> None:
    """Render what was estimated from the log, and what had to be assumed."""
    st.markdown(escape_markdown(" ".join(describe_fitted_world(result))))
    if result.strengths:
        table = pd.DataFrame(
            {"name": name, "strength": format_parameter_estimate(estimate)}
            for name, estimate in result.strengths.items()
        )
        widgets.render_table(table, _PARAMETER_COLUMNS, "strengths")
    items = [f"- {escape_markdown(assumption)}" for assumption in result.defaults]
    st.markdown("\n".join(["These cannot be estimated from the log, and are assumed:", *items]))
    if result.theme_assumed:
        st.caption(escape_markdown(f"Theme assumed for: {', '.join(result.theme_assumed)}."))


def _add_scores_arm(yaml_text: str, scores_path: Path) -> str:
    """Append an arm to the scenario's YAML. It is edited as text in order to keep its comments.

    In the YAML that `calibrate` writes, the key `replicates` directly follows the arms.
    """
    arm = dump_yaml({"cloud": f"{SCORES_PREFIX}{scores_path}", "label": "Your ranker"}, inline=True)
    return yaml_text.replace("\nreplicates:", f"\n  mine: {arm}\nreplicates:", 1)
