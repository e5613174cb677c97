"""The Scenes page's section on one scene: its lift, and its neighbours and experts in SwAN."""

import pandas as pd
import streamlit as st

from cygnet.display import formatting
from cygnet.display.charts import scenes as charts
from cygnet.results.runs import Run
from dashboard import fields, widgets
from dashboard.text import escape_markdown

_SENTENCE_BY_COLD_FLAG = {True: "A cold scene. ", False: "A warm scene. ", None: ""}


def render_scene_details(
    run: Run, arm_name: str, scenes: pd.DataFrame, lift_column: str, colour: str
) -> None:
    """Render the section. `scenes` has the arm's rows, in the order that the selector lists."""
    widgets.render_section_header("One scene")
    scene_name = _render_scene_selector(scenes)
    scene = next(row for row in run.report.scenes if (row.scene, row.arm) == (scene_name, arm_name))
    lift = getattr(scene, lift_column)
    st.markdown(
        f"{_SENTENCE_BY_COLD_FLAG[scene.cold]}{scene.impressions:,} impressions at a CTR of "
        f"{formatting.format_percent(scene.ctr)} in the split test. "
        f"Lift: {escape_markdown(lift.reason or formatting.format_lift(lift))}."
    )
    if run.scenario is None or run.experts.empty:
        st.caption("Neighbours and experts are available for a simulated run with a SwAN arm.")
        return
    left_cell, right_cell = st.columns(2, gap="large")
    with left_cell:
        _render_neighbours(run.neighbours[run.neighbours["scene"] == scene_name], colour)
    with right_cell:
        tooltip = "SwAN opens or closes each expert's gate for each user in each scene."
        st.markdown("**Selected experts**", help=tooltip)
        gates = run.experts[run.experts["scene"] == scene_name]
        widgets.render_chart(charts.plot_expert_gates(gates, colour))


def _render_scene_selector(scenes: pd.DataFrame) -> str:
    """Return the selected scene's name. The default is the first cold scene."""
    is_cold = scenes["cold"].eq(True)
    cold_suffixes = is_cold.map({True: " · cold", False: ""})
    harmed_suffixes = scenes["harmed"].map({True: " · harmed", False: ""})
    names = scenes["scene"]
    labels = dict(zip(names, names + cold_suffixes + harmed_suffixes, strict=True))
    default = next(iter(names[is_cold]), None)
    return fields.render_url_selectbox("Scene", labels, "scene", default=default)


def _render_neighbours(neighbours: pd.DataFrame, colour: str) -> None:
    tooltip = "SwAN reuses what it learned in the training scenes with the most similar items."
    st.markdown("**Neighbouring scenes**", help=tooltip)
    if neighbours.empty:
        st.caption("The training data has no other scene.")
        return
    widgets.render_chart(charts.plot_scene_neighbours(neighbours, colour))
    feature_count = neighbours["features"].iloc[0]
    st.caption(f"Each line shows how many of the {feature_count} key features two scenes share.")
