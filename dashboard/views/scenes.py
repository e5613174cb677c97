"""The Scenes page: how one arm's lift is distributed over scenes, and over time."""

import pandas as pd
import streamlit as st

from cygnet.display import formatting, glossary
from cygnet.display.charts import lifts
from cygnet.display.colours import assign_colours
from cygnet.display.text.runs import describe_replicates, describe_view
from cygnet.results.runs import Run
from dashboard import fields, run_view, widgets
from dashboard.run_view import RunView
from dashboard.text import escape_markdown
from dashboard.views import scene_details, timeline
from dashboard.widgets import Column

# The title and tooltip of each chart, by slice.
_SLICE_HEADERS = {
    "cold": ("Cold and warm scenes", glossary.COLD.definition),
    "scene_age": ("Lift by scene age", "The number of days since the scene went online."),
}


def render_page(run_name: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        view = run_view.render_view_selector(run_name)
        run = view.run
        has_scene_lifts = bool(run.report.scenes and run.report.treatment_arms)
        selection = _render_arm_selector(run) if has_scene_lifts else None
    if selection is None:
        st.info(
            "Lifts by scene need at least two arms and a scene. A log needs the columns `scene` "
            "and `click`."
        )
        return
    arm_name, is_rollout = selection
    lift_column = "true_lift" if is_rollout else "lift"
    scenes = _build_scene_table(run, arm_name, lift_column)
    colour = assign_colours(run.report.arms)[arm_name]
    _render_summary_metrics(run, arm_name, is_rollout)
    st.caption(escape_markdown(_describe_selection(run, arm_name, is_rollout)))

    left_cell, right_cell = st.columns([3, 2], gap="large")
    with left_cell:
        tooltip = f"With 95% intervals. Cold: {glossary.COLD.definition}"
        widgets.render_section_header("Lift in each scene", tooltip)
        chart = lifts.plot_lift_by_scene(scenes, lift_column, colour)
        widgets.render_lift_chart(chart, scenes, lift_column)
    with right_cell:
        tooltip = "The further the curve is below the straight line, the higher the Gini."
        widgets.render_section_header("Lorenz curve", tooltip)
        curve = lifts.plot_lorenz_curve(run.lorenz(arm_name, is_rollout), colour)
        widgets.render_chart(curve, "The curve needs at least two scenes with a lift.")
    if run.report.days:
        lift_by_scene = scenes.set_index("scene")[lift_column]
        timeline.render_timeline(run, arm_name, "truth" if is_rollout else "split", lift_by_scene)
    _render_slice_charts(view, arm_name, is_rollout)

    scenes = scenes.sort_values("impressions", ascending=False)
    scene_details.render_scene_details(run, arm_name, scenes, lift_column, colour)
    widgets.render_section_header("All scenes")
    columns = _build_scene_columns(run, lift_column)
    widgets.render_table(scenes, columns, view.build_file_stem(f"{arm_name} scenes"))


def _render_arm_selector(run: Run) -> tuple[str, bool]:
    """Return the selected arm's name, and whether its full rollout is selected."""
    labels = {name: arm.label for name, arm in run.report.treatment_arms.items()}
    arm_name = fields.render_url_selectbox("Arm", labels, "arm", default=list(labels)[-1])
    experiment_views = ("truth", "split") if run.report.simulated else ("split",)
    term = glossary.FULL_ROLLOUT if run.report.simulated else glossary.SPLIT_TEST
    experiment_view = fields.render_url_selectbox(
        "View",
        {name: widgets.EXPERIMENT_VIEW_LABELS[name] for name in experiment_views},
        "seen",
        term.definition,
    )
    return arm_name, experiment_view == "truth"


def _build_scene_table(run: Run, arm_name: str, lift_column: str) -> pd.DataFrame:
    """Return the arm's rows of `run.scenes`, with `harmed` marking a significant loss."""
    signs = [
        getattr(scene, lift_column).get_significant_sign()
        for scene in run.report.scenes
        if scene.arm == arm_name
    ]
    is_harmed = [run.report.scene_metric.orient_sign(sign) < 0 for sign in signs]
    return run.scenes[run.scenes["arm"] == arm_name].assign(harmed=is_harmed)


def _describe_selection(run: Run, arm_name: str, is_rollout: bool) -> str:
    report = run.report
    sentences = [f"{report.arms[arm_name].label}: {describe_view(report)}."]
    if report.is_adjusted and not is_rollout:
        sentences.append("The lifts of individual scenes are not adjusted.")
    if report.replicates > 1:
        sentences.append(describe_replicates(report))
    return " ".join(sentences)


def _render_summary_metrics(run: Run, arm_name: str, is_rollout: bool) -> None:
    arm = run.report.arms[arm_name]
    result = arm.metrics[run.report.default_metric]
    metric = run.report.scene_metric
    if is_rollout:
        lift = result.true_lift
        gini = arm.true_gini
        harmed = formatting.format_count_of_total(arm.true_scenes_harmed, arm.true_scenes_tested)
    else:
        lift = result.decision_lift
        gini = arm.gini
        harmed = formatting.format_count_of_total(arm.scenes_harmed, arm.scenes_tested)

    lift_cell, gini_cell, raw_gini_cell, harmed_cell = st.columns(4)
    lift_cell.metric(
        escape_markdown(f"Lift in {metric.label}"),
        formatting.format_percent(lift.value, signed=True),
        help=escape_markdown(metric.meaning),
    )
    gini_cell.metric(
        glossary.LIFT_GINI.label,
        formatting.format_interval(gini),
        help=glossary.LIFT_GINI.definition,
    )
    raw_gini_cell.metric(
        "Raw Gini",
        formatting.format_number(gini.raw),
        help="The Gini coefficient of the measured lifts, without the correction for noise.",
    )
    harmed_cell.metric(glossary.SCENES_HARMED.label, harmed, help=glossary.SCENES_HARMED.definition)
    for cell, estimate in ((lift_cell, lift), (gini_cell, gini)):
        if estimate.reason:
            cell.caption(escape_markdown(f"Unknown: {estimate.reason}."))


def _render_slice_charts(view: RunView, arm_name: str, is_rollout: bool) -> None:
    slice_names = [name for name in _SLICE_HEADERS if name in view.run.trial.slices]
    for cell, slice_name in zip(st.columns([2, 3], gap="large"), slice_names, strict=False):
        with cell:
            widgets.render_section_header(*_SLICE_HEADERS[slice_name])
            breakdown = view.load_breakdown(slice_name)
            table = breakdown[breakdown["arm"] == arm_name]
            if is_rollout:
                lift_column = "true_lift"
            else:
                lift_column = "cuped_lift" if table["cuped_lift"].notna().any() else "lift"
            labels = view.run.report.arm_labels
            chart = lifts.plot_lift_by_group(labels, table, lift_column, has_legend=False)
            widgets.render_lift_chart(chart, table, lift_column)


def _build_scene_columns(run: Run, lift_column: str) -> dict[str, Column]:
    columns = {"scene": Column("Scene")}
    if "cold" in run.calendar:
        columns["cold"] = Column("Cold", tooltip=glossary.COLD.definition)
    return columns | {
        "harmed": Column("Harmed", tooltip=glossary.SCENES_HARMED.definition),
        "impressions": Column("Impressions", "localized", "In the split test."),
        "ctr": Column("CTR", "%.2f%%", "In the split test."),
        **widgets.build_lift_columns(lift_column, f"Lift in {run.report.scene_metric.label}"),
        f"{lift_column}_q": Column(
            "q", "%.3f", "The lowest false-discovery rate at which this lift is significant."
        ),
        "exposure_gini": Column("Exposure Gini", "%.2f", glossary.EXPOSURE_GINI.definition),
        f"{lift_column}_reason": Column("Why there is no lift"),
    }
