"""Compute a model's metrics from its scores, and combine them across replicates."""

import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cloud.trained_model import CLOCK_BY_ACCELERATOR, TrainedCloudModel
from cygnet.analysis.reports.evaluation import MODEL_METRIC_NAMES, ModelReport
from cygnet.stats.estimates import Estimate
from cygnet.stats.missing_reasons import MissingReason
from cygnet.stats.prediction import (
    MetricWithInfluence,
    compute_auc,
    compute_calibration_ratio,
    compute_log_loss,
)
from sim.arrays import Bools, Floats, Ints, RowBatch


@dataclass(frozen=True)
class EvaluationLabels(RowBatch):
    """The user, the scene and the click of each test impression."""

    user_indices: Ints
    scene_indices: Ints
    is_cold: Bools
    is_clicked: Bools


@dataclass(frozen=True)
class ModelMetrics:
    """One model's metrics in one replicate. Influences are summed by user."""

    metrics_by_name: dict[str, MetricWithInfluence | None]
    rows_per_s: float
    parameter_count: int | None
    training_s: float | None

    @classmethod
    def from_scores(
        cls,
        scores: Floats,
        labels: EvaluationLabels,
        rows_per_s: float,
        model: object,
        is_log_odds: bool = True,
    ) -> ModelMetrics:
        """Evaluate `scores`. Log loss and calibration are None unless `is_log_odds`."""
        metrics = _compute_metrics(scores, labels, is_log_odds)
        if isinstance(model, TrainedCloudModel):
            return cls(metrics, rows_per_s, model.parameter_count, model.training_s)
        return cls(metrics, rows_per_s, None, None)


def _compute_metrics(
    scores: Floats, labels: EvaluationLabels, is_log_odds: bool
) -> dict[str, MetricWithInfluence | None]:
    user_count = int(labels.user_indices.max()) + 1
    cold_scores = scores[labels.is_cold]
    cold_labels = labels[labels.is_cold]
    overall_metrics = {
        "auc": _compute_pooled_auc(scores, labels),
        "scene_auc": compute_auc(scores, labels.is_clicked, labels.scene_indices),
        "log_loss": compute_log_loss(scores, labels.is_clicked) if is_log_odds else None,
        "calibration": compute_calibration_ratio(scores, labels.is_clicked)
        if is_log_odds
        else None,
    }
    cold_metrics = {
        "cold_auc": _compute_pooled_auc(cold_scores, cold_labels),
        "cold_scene_auc": compute_auc(
            cold_scores, cold_labels.is_clicked, cold_labels.scene_indices
        ),
    }
    return {
        name: None if metric is None else metric.aggregate_by_user(rows.user_indices, user_count)
        for metrics, rows in ((overall_metrics, labels), (cold_metrics, cold_labels))
        for name, metric in metrics.items()
    }


def _compute_pooled_auc(scores: Floats, labels: EvaluationLabels) -> MetricWithInfluence | None:
    return compute_auc(scores, labels.is_clicked, np.zeros_like(labels.scene_indices))


def measure_throughput(score_rows: Callable[[], Floats], model: object) -> float:
    """Return the rows that `score_rows` scores per second, in the fastest of three calls."""
    if isinstance(model, TrainedCloudModel):
        clock = CLOCK_BY_ACCELERATOR[model.config.accelerator]
    else:
        clock = time.perf_counter
    row_count = score_rows().size
    duration_s = min(timeit.repeat(score_rows, timer=clock, number=1, repeat=3))
    return row_count / max(duration_s, 1e-6)


def build_model_report(
    label: str, replicates: Sequence[ModelMetrics], baseline_replicates: Sequence[ModelMetrics]
) -> ModelReport:
    """Combine a model's metrics across replicates, and pair them with the baseline model's."""
    intervals, gaps = {}, {}
    for name in MODEL_METRIC_NAMES:
        metrics = [replicate.metrics_by_name[name] for replicate in replicates]
        baselines = [replicate.metrics_by_name[name] for replicate in baseline_replicates]
        intervals[name] = _estimate_metric(metrics)
        gaps[name] = _estimate_metric(list(map(_compute_gap, metrics, baselines, strict=True)))
    training_times_s = [
        replicate.training_s for replicate in replicates if replicate.training_s is not None
    ]
    return ModelReport(
        label=label,
        **{name: estimate.value for name, estimate in intervals.items()},
        parameters=replicates[0].parameter_count,
        training_s=float(np.median(training_times_s)) if training_times_s else None,
        rows_per_s=float(np.median([replicate.rows_per_s for replicate in replicates])),
        intervals=intervals,
        gaps=gaps,
    )


def _compute_gap(
    metric: MetricWithInfluence | None, baseline: MetricWithInfluence | None
) -> MetricWithInfluence | None:
    if metric is None or baseline is None:
        return None
    return MetricWithInfluence(
        metric.value - baseline.value, metric.influences - baseline.influences
    )


def _estimate_metric(metrics: list[MetricWithInfluence | None]) -> Estimate:
    """Return an interval over the replicates, or over users if there is one replicate."""
    defined = [metric for metric in metrics if metric is not None]
    if len(defined) < len(metrics):
        return Estimate.from_reason(MissingReason.UNDEFINED_MODEL_METRIC)
    if len(defined) > 1:
        return Estimate.from_samples([metric.value for metric in defined])
    return Estimate.from_standard_error(defined[0].value, defined[0].standard_error)
