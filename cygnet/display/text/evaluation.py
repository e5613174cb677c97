"""The labels and sentences that describe the results of `evaluate` and `diagnose`."""

from cygnet.analysis.reports.diagnosis import UpliftReport
from cygnet.display.text.types import TextFields

MODEL_METRIC_LABELS = {
    "auc": "AUC",
    "cold_auc": "Cold AUC",
    "scene_auc": "AUC within scene",
    "cold_scene_auc": "Cold AUC within scene",
    "log_loss": "Log loss",
    "calibration": "Calibration",
}


def _describe_outcome(horizon: int | None) -> str:
    if horizon is None:
        return "clicks in the rest of the session"
    return f"clicks within {horizon} impressions"


TEXT_FIELDS: TextFields = {
    UpliftReport: lambda report: {"outcome": _describe_outcome(report.horizon)},
}
