"""Print the result of `evaluate`."""

from rich.table import Table
from rich.text import Text

from cygnet.analysis.reports.evaluation import EvaluationReport
from cygnet.display.formatting import (
    MISSING_VALUE_TEXT,
    format_count,
    format_number,
    format_rounded,
)
from cygnet.display.terminal.tables import STYLE_BY_SIGN, create_console, create_table, print_footer
from cygnet.display.text.evaluation import MODEL_METRIC_LABELS
from cygnet.stats.estimates import Estimate


def print_evaluation(evaluation: EvaluationReport) -> None:
    console = create_console()
    console.print(
        Text(evaluation.name, "bold")
        + f": {evaluation.test_rows:,} test impressions, {evaluation.cold_rows:,} of them in "
        + format_count(len(evaluation.cold_scenes), "cold scene")
    )
    console.print(_build_auc_table(evaluation, "Pooled", "auc", "cold_auc"))
    console.print(_build_auc_table(evaluation, "Within scene", "scene_auc", "cold_scene_auc"))
    console.print(_build_fit_table(evaluation))
    if evaluation.replicates > 1:
        sampling_units = f"{evaluation.replicates} replicates"
    else:
        sampling_units = "users, in one replicate"
    baseline = next(iter(evaluation.models.values()))
    notes = [
        f"± gives a 95% interval over {sampling_units}.",
        f"Gap is the paired difference from {baseline.label}.",
        "Within scene is the mean of the per-scene AUCs.",
        "Calibration is predicted clicks divided by observed clicks.",
    ]
    print_footer(notes, evaluation.warnings)


def _build_auc_table(
    evaluation: EvaluationReport, title: str, metric: str, cold_metric: str
) -> Table:
    table = create_table(title, "Model", "AUC", "Gap", "Cold AUC", "Gap")
    for model in evaluation.models.values():
        table.add_row(
            model.label,
            _format_with_margin(model.intervals[metric]),
            _format_gap(model.gaps[metric]),
            _format_with_margin(model.intervals[cold_metric]),
            _format_gap(model.gaps[cold_metric]),
        )
    return table


def _build_fit_table(evaluation: EvaluationReport) -> Table:
    table = create_table(
        f"Fit and cost, on {evaluation.device}",
        "Model",
        MODEL_METRIC_LABELS["log_loss"],
        MODEL_METRIC_LABELS["calibration"],
        "Parameters",
        "Training",
        "Rows/s",
    )
    for model in evaluation.models.values():
        table.add_row(
            model.label,
            _format_with_margin(model.intervals["log_loss"]),
            _format_with_margin(model.intervals["calibration"], digits=2),
            format_number(model.parameters, 0),
            MISSING_VALUE_TEXT if model.training_s is None else f"{model.training_s:,.1f} s",
            format_rounded(model.rows_per_s),
        )
    return table


def _format_with_margin(estimate: Estimate, digits: int = 4, signed: bool = False) -> str:
    """Return text such as `0.7312 ± 0.0041`."""
    if estimate.value is None or estimate.high is None:
        return MISSING_VALUE_TEXT
    sign = "+" if signed else ""
    return f"{estimate.value:{sign}z.{digits}f} ± {estimate.high - estimate.value:.{digits}f}"


def _format_gap(gap: Estimate) -> Text:
    if gap.low == gap.high == 0:  # The baseline's gap from itself.
        return Text("")
    return Text(_format_with_margin(gap, signed=True), STYLE_BY_SIGN[gap.sign])
