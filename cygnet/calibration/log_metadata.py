"""Infer a log's day count, its page size, and when each of its scenes was online."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cygnet.calibration.log_statistics import MAX_SAMPLE_ROW_COUNT, LogStatistics
from sim.arrays import Floats
from sim.clock import DAY_S

MAX_CALIBRATION_DAYS = 365
_MINUTE_IN_DAYS = 1 / 1_440
_MIN_BOUNDARY_TOLERANCE_DAYS = 0.35


@dataclass(frozen=True)
class LogMetadata:
    """What every fit to a log shares, whichever days it uses. Days count from its first midnight.

    Attributes:
        scene_names: The scenes, sorted by name.
        online_day: [scenes]. It is -inf for a scene that was online when the log began.
        offline_day: [scenes]. It is +inf for a scene that was online when the log ended.
        day_count: The length of the log.
        page_size: The number of items on a page.
        seed: The seed of the fit and of the scenario.
    """

    scene_names: list[str]
    online_day: Floats
    offline_day: Floats
    day_count: int
    page_size: int
    seed: int

    @property
    def ongoing_scene_names(self) -> list[str]:
        """The scenes that are still online when the log ends."""
        return [self.scene_names[index] for index in np.flatnonzero(self.offline_day == np.inf)]


def count_log_days(rows: pd.DataFrame) -> int:
    """Return the number of days that `rows` span, counted from time 0."""
    return int(rows["time"].max() // DAY_S) + 1


def infer_log_metadata(rows: pd.DataFrame, seed: int) -> LogMetadata:
    """Return the metadata of `rows`, whose times are seconds from the first midnight."""
    day_count = count_log_days(rows)
    online_day, offline_day = _estimate_online_intervals(rows)
    return LogMetadata(
        scene_names=list(rows["scene"].cat.categories),
        online_day=online_day,
        offline_day=offline_day,
        day_count=day_count,
        page_size=_infer_page_size(rows, day_count),
        seed=seed,
    )


def _estimate_online_intervals(rows: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return the days on which each scene went online and offline.

    A scene's first and last rows are each extended by the mean interval between its visitors.
    """
    times = rows.groupby("scene", observed=True)["time"]
    first_day = times.min().to_numpy() / DAY_S
    last_day = times.max().to_numpy() / DAY_S
    sample = rows[:: math.ceil(len(rows) / MAX_SAMPLE_ROW_COUNT)]
    unique_user_counts = sample.groupby("scene", observed=False)["user"].nunique().to_numpy()
    margin = np.clip(
        (last_day - first_day) / np.maximum(unique_user_counts - 1, 1), _MINUTE_IN_DAYS, 1
    )
    # A scene with a row this close to an end of the log probably continues beyond that end.
    tolerance = np.maximum(5 * margin, _MIN_BOUNDARY_TOLERANCE_DAYS)
    return (
        np.where(first_day - first_day.min() < tolerance, -np.inf, first_day - margin),
        np.where(last_day.max() - last_day < tolerance, np.inf, last_day + margin),
    )


def _infer_page_size(rows: pd.DataFrame, day_count: int) -> int:
    """Return the range of the positions, or without them the lower quartile of session depth."""
    if "position" in rows:
        position_count = int(rows["position"].max()) - int(rows["position"].min()) + 1
        return int(np.clip(position_count, 1, 20))
    session_depths = LogStatistics.from_log(rows, range(day_count)).session_depths
    return int(np.clip(np.quantile(session_depths, 0.25), 1, 6))
