"""The data that `calibrate` returns."""

from enum import StrEnum, auto
from pathlib import Path

from cygnet.analysis.notices import Notice
from cygnet.stats.estimates import Estimate, ResultModel


class FitMeasureKey(StrEnum):
    """The keys of `CalibrationReport.measures`. Comments define each measure's `value`."""

    CTR = auto()  # simulated / logged - 1
    SCENE_CTR = auto()  # Pearson correlation over scenes
    HOURLY_TRAFFIC = auto()  # Pearson correlation over the hours of the day
    IMPRESSIONS_PER_USER = auto()  # Kolmogorov–Smirnov distance
    SESSION_DEPTH = auto()  # simulated / logged - 1


class Assumption(StrEnum):
    """A part of the scenario that the log does not identify, and that therefore has defaults."""

    RETRIEVAL = auto()
    DWELL_LOYALTY_AND_ABANDONMENT = auto()
    PREFERENCES_AND_ITEMS = auto()
    SCENE_THEMES = auto()
    FATIGUE_LOYALTY_AND_ABANDONMENT = auto()
    INFRASTRUCTURE = auto()
    POSITION_BIAS = auto()
    DAILY_CYCLE = auto()


class FitMeasure(ResultModel):
    """One comparison between the log's held-out days and a simulation of them.

    Attributes:
        name: The measure's name, as text.
        log: `log_value` as text.
        simulated: `simulated_value` as text.
        value: A relative error, a correlation or a distance, as `FitMeasureKey` defines. None if
            the held-out days have too little data.
        text: `value` as text.
        close: Whether `value` meets the measure's threshold, or None if `value` is None.
        log_value: The statistic in the log, or None for a correlation.
        simulated_value: The same statistic in the simulation.
    """

    name: str = ""
    log: str = ""
    simulated: str = ""
    value: float | None
    text: str = ""
    close: bool | None
    log_value: float | None = None
    simulated_value: float | None = None


class ParameterEstimate(Estimate):
    """The estimate of a `behaviour` setting.

    Attributes:
        assumed: Whether the log does not identify the setting. It then has no interval.
    """

    assumed: bool = False


class SceneFit(ResultModel):
    """A scene's CTR on the held-out days.

    Attributes:
        scene: The scene's name.
        impressions: Its impression count in the log.
        ctr: Its CTR in the log.
        simulated_ctr: Its expected CTR in the simulation.
    """

    scene: str
    impressions: int
    ctr: float
    simulated_ctr: float


class FittedWorldSummary(ResultModel):
    """The size of a fitted world.

    Attributes:
        user_count: The number of the log's users that it stores.
        item_count: The number of items.
        category_count: The number of item categories.
        category_column: The column that gave the categories, or None if they are inferred.
        low_support_threshold: An item with fewer impressions than this has low support.
    """

    user_count: int
    item_count: int
    category_count: int
    category_column: str | None
    low_support_threshold: int


class CalibrationReport(ResultModel):
    """A scenario that is fitted to a log, and how well a first fit predicted the held-out days.

    Attributes:
        path: The scenario file, or None if none was written.
        yaml: The scenario, as the text of that file.
        folder: The fitted world's directory, or None if user preferences are assumed.
        fitted_world: The fitted world's size, or None if user preferences are assumed.
        learned: `fitted_world` as text.
        held_out_auc: The click model's AUC on the held-out days, if preferences are fitted.
        strengths: Each `behaviour` setting's estimate, if preferences are fitted.
        fitted_days: The number of days that the first fit used.
        held_out_days: The number of later days on which it was checked.
        measures: The goodness of fit, by `FitMeasureKey`.
        scenes: The scenes with enough impressions in both the fitted and the held-out days.
        hourly: Each hour's share of the held-out impressions, under "log" and "simulated".
        assumptions: What the log does not identify.
        defaults: `assumptions` as text.
        theme_assumed: The calendar's new scenes that have no `like`.
        notices: What was dropped from the inputs, and where the fit may mislead.
        warnings: `notices` as text.
    """

    path: Path | None
    yaml: str
    folder: Path | None = None
    fitted_world: FittedWorldSummary | None = None
    learned: str = ""
    held_out_auc: Estimate | None = None
    strengths: dict[str, ParameterEstimate] = {}  # noqa: RUF012
    fitted_days: int
    held_out_days: int
    measures: dict[str, FitMeasure]
    scenes: list[SceneFit]
    hourly: dict[str, list[float]]
    assumptions: list[Assumption]
    defaults: list[str] = []  # noqa: RUF012
    theme_assumed: list[str]
    notices: list[Notice]
    warnings: list[str] = []  # noqa: RUF012
