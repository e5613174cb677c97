"""The data that `evaluate` returns."""

from cygnet.analysis.notices import Notice
from cygnet.stats.estimates import Estimate, ResultModel

MODEL_METRIC_NAMES = ("auc", "cold_auc", "scene_auc", "cold_scene_auc", "log_loss", "calibration")


class ModelReport(ResultModel):
    """One model's metrics on the test rows.

    A metric is None if its rows lack either clicks or non-clicks. `log_loss` and `calibration` are
    also None for a ranker that does not predict probabilities.

    Attributes:
        label: The name to display.
        auc: The AUC over all test rows.
        cold_auc: The AUC over the rows of cold scenes.
        scene_auc: The mean of the per-scene AUCs, weighted by impressions.
        cold_scene_auc: The same mean over cold scenes.
        log_loss: The mean negative log-likelihood of the clicks.
        calibration: Predicted clicks divided by observed clicks.
        parameters: The number of parameters, or None for a ranker that is not trained.
        training_s: The median training time, or None for a ranker that is not trained.
        rows_per_s: The median scoring throughput.
        intervals: The six metrics with their 95% intervals, by name.
        gaps: Each metric minus that of the first model, with a paired interval.
    """

    label: str
    auc: float | None
    cold_auc: float | None
    scene_auc: float | None
    cold_scene_auc: float | None
    log_loss: float | None
    calibration: float | None
    parameters: int | None
    training_s: float | None
    rows_per_s: float
    intervals: dict[str, Estimate]
    gaps: dict[str, Estimate]


class EvaluationReport(ResultModel):
    """A comparison of cloud models on the same test rows.

    Intervals are over users for one replicate, and over replicates for several. The row counts and
    the cold scenes are those of the first replicate.

    Attributes:
        name: The name of the scenario or the log.
        device: The accelerator that trained and scored the models, "cpu" or "cuda".
        replicates: The number of replicates.
        test_rows: The number of test impressions.
        cold_rows: The number of test impressions in cold scenes.
        cold_scenes: The names of the test's scenes that have no training data.
        notices: The warnings, as codes with values.
        warnings: The same warnings as text.
        models: The report of each model, by name.
    """

    name: str
    device: str
    replicates: int
    test_rows: int
    cold_rows: int
    cold_scenes: list[str]
    notices: list[Notice]
    warnings: list[str] = []  # noqa: RUF012
    models: dict[str, ModelReport]
