"""The Models page: offline checks of the cloud models, the device model and the controllers."""

import pandas as pd
import streamlit as st

from cygnet.analysis.reports.precision import PrecisionComparison
from cygnet.display import formatting, glossary
from cygnet.display.charts import models as charts
from cygnet.display.colours import COLOURS, assign_colours, assign_policy_colours
from cygnet.results.diagnosis import DiagnosisResult
from cygnet.results.evaluation import EvaluationResult
from cygnet.results.model_checks import list_applicable_checks, load_check_result
from cygnet.results.runs import Run
from dashboard import job_control, run_store, widgets
from dashboard.text import escape_markdown
from dashboard.widgets import Column
from scenarios.schema import Scenario

# The title and tooltip of each check's section.
_SECTION_HEADERS = {
    "auc": (
        "The cloud models",
        "AUC is how often a clicked item scores above a skipped one. Random scores give 0.5.",
    ),
    "precision": (
        "The phone's model: int8 against fp32",
        "int8 stores each weight in one byte, and fp32 in four.",
    ),
    "uplift": (
        "The controllers",
        "A Qini curve above the straight line means that the controller chooses better "
        "re-freshes than a random choice would.",
    ),
}
_SCENE_AUC_TOOLTIP = "The mean of the AUCs within each scene, which is what matters for ranking."
_CLOUD_MODEL_COLUMNS = {
    "label": Column("Model"),
    "auc": Column("AUC", "%.4f"),
    "cold_auc": Column("Cold AUC", "%.4f", glossary.COLD.definition),
    "scene_auc": Column("Within scene", "%.4f", _SCENE_AUC_TOOLTIP),
    "cold_scene_auc": Column("Within cold scene", "%.4f", _SCENE_AUC_TOOLTIP),
    "log_loss": Column(
        "Log loss", "%.4f", "The error of the predicted click probabilities. Lower is better."
    ),
    "calibration": Column("Calibration", "%.2f", "Predicted clicks divided by actual clicks."),
    "parameters": Column("Parameters", "localized"),
    "training_s": Column("Training time", "%.0f s"),
}
_PRECISION_COLUMNS = {
    "file": Column("File"),
    "kb": Column("Size", "%.1f KB"),
    "rerank_ms": Column(
        "Time to re-rank", "%.3f ms", "For one full cache of items, on one thread of this machine."
    ),
    "ctr": Column("CTR", "%.3f%%", "In a simulated full rollout."),
}


def render_page(run_name: str) -> None:
    run = run_store.load_run(run_name)
    if run.scenario is None:
        st.info("This run is a real test. To compare models on its log, use `cygnet evaluate`.")
        return
    st.caption(
        "These checks are of the models themselves, on all users. The selected metric and "
        "baseline do not affect them."
    )
    for check_name in list_applicable_checks(run.scenario):
        widgets.render_section_header(*_SECTION_HEADERS[check_name])
        match load_check_result(run, check_name):
            case EvaluationResult() as evaluation:
                _render_cloud_models(run, run.scenario, evaluation)
            case PrecisionComparison() as comparison:
                _render_precision_comparison(comparison, run_name)
            case DiagnosisResult() as diagnosis:
                _render_qini_curves(diagnosis, assign_policy_colours(run.report, run.scenario))
            case _ if run_store.is_read_only():
                st.caption("This check was not stored with the run.")
            case _ if run_store.is_provisional(run_name):
                st.caption("This check starts when the run has finished.")
            case _:
                _poll_check(run, check_name)


def _poll_check(run: Run, check_name: str) -> None:
    arguments = {"run_path": run.path, "check_name": check_name}
    title = "Checking the models"
    if job_control.poll_job_result(check_name, "background", title, "check", **arguments):
        # The job finished during this script run. A click reruns the page, which loads the result.
        st.button("Show the result", key=f"show {check_name}")


def _render_cloud_models(run: Run, scenario: Scenario, evaluation: EvaluationResult) -> None:
    # Each model takes the colour of the first arm that uses it.
    first_arm_by_ranker: dict[object, str] = {}
    for name, arm in scenario.arms.items():
        first_arm_by_ranker.setdefault(arm.ranker_settings, name)
    arm_colours = assign_colours(run.report.arms)
    model_arm_pairs = zip(evaluation.models.values(), first_arm_by_ranker.values(), strict=False)
    colours = {model.label: arm_colours.get(name, COLOURS[0]) for model, name in model_arm_pairs}
    for cell, metric in zip(st.columns(2, gap="large"), ("auc", "cold_auc"), strict=True):
        with cell:
            chart = charts.plot_aucs(evaluation, metric, colours)
            widgets.render_chart(chart, "The test has no cold scenes.")
    widgets.render_table(evaluation.table, _CLOUD_MODEL_COLUMNS, f"{run.path.name}_models")


def _render_precision_comparison(comparison: PrecisionComparison, run_name: str) -> None:
    ctr_lift = escape_markdown(formatting.format_lift(comparison.ctr_lift))
    st.markdown(f"int8 changes CTR by **{ctr_lift}** compared with fp32.")
    if comparison.files["int8"].bytes > comparison.files["fp32"].bytes:
        st.caption(
            "The int8 file is larger because, in a model this small, the quantization operators "
            "add more bytes than the smaller weights save."
        )
    table = pd.DataFrame(
        {"file": precision, "kb": measurements.bytes / 1000, **measurements.model_dump()}
        for precision, measurements in comparison.files.items()
    )
    widgets.render_table(table, _PRECISION_COLUMNS, f"{run_name}_precision")


def _render_qini_curves(diagnosis: DiagnosisResult, colours: dict[str, str]) -> None:
    cells = st.columns(2, gap="large")
    for cell, (policy, model) in zip(cells, diagnosis.models.items(), strict=True):
        with cell:
            widgets.render_chart(charts.plot_qini_curve(diagnosis, policy, colours[policy]))
            area = escape_markdown(formatting.format_interval(model.auuc, "+.4f"))
            st.caption(f"Outcome: {model.outcome}. Area above a random choice: {area}.")
