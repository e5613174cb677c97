"""Summary statistics of a log. The same code reads real and simulated logs, to compare them."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sim.arrays import Bools, Floats, Ints
from sim.clock import DAY_S, HOUR_S

SESSION_GAP_S = 1_800
MAX_SAMPLE_ROW_COUNT = 3_000_000
_CHUNK_ROW_COUNT = 4_000_000


@dataclass(frozen=True)
class LogStatistics:
    """The statistics of a range of days.

    The first two count every row. The others need sorting, and use all rows of a sample of users.

    Attributes:
        impressions_by_hour_and_scene: [hours, scenes]
        clicks_by_scene: [scenes]
        user_sample_fraction: The fraction of users that are in the sample.
        sessions_by_user: [sampled users]
        impressions_by_user: [sampled users]
        daily_active_users: The mean over days, scaled to all users.
        session_depths: [sampled sessions], impression counts.
        order_rate: Orders per click, or 0 if the log has no orders.
        position_slope: The change in log CTR for each position down a page, if it is known.
    """

    impressions_by_hour_and_scene: Floats
    clicks_by_scene: Floats
    user_sample_fraction: float
    sessions_by_user: Ints
    impressions_by_user: Floats
    daily_active_users: float
    session_depths: Floats
    order_rate: float
    position_slope: float | None

    @classmethod
    def from_log(cls, log: pd.DataFrame, days: range) -> LogStatistics:
        """Summarize the rows in `days`. `log["time"]` is in seconds from the start of day 0."""
        user_stride = max(math.ceil(len(log) / MAX_SAMPLE_ROW_COUNT), 1)
        impressions_by_hour_and_scene, clicks_by_scene, sample = _scan_log(log, days, user_stride)
        if "session" in sample:
            sample = sample.sort_values(["user", "session", "scene"], kind="stable")
        else:
            sample = sample.sort_values(["user", "scene", "time"], kind="stable")
        row_weights = sample["impressions"].to_numpy(float)
        is_session_start = mark_session_starts(sample)
        session_indices = is_session_start.cumsum() - 1
        user_indices = np.unique(sample["user"].to_numpy(), return_inverse=True)[1]
        day_indices = sample["time"].to_numpy() // DAY_S - days.start
        active_user_day_count = len(np.unique(user_indices * len(days) + day_indices))
        return cls(
            impressions_by_hour_and_scene=impressions_by_hour_and_scene,
            clicks_by_scene=clicks_by_scene,
            user_sample_fraction=1 / user_stride,
            sessions_by_user=np.bincount(user_indices[is_session_start]),
            impressions_by_user=np.asarray(np.bincount(user_indices, row_weights), float),
            daily_active_users=user_stride * active_user_day_count / len(days),
            session_depths=np.asarray(np.bincount(session_indices, row_weights), float),
            order_rate=float(np.sum(sample.get("orders", 0)) / max(sample["clicks"].sum(), 1)),
            position_slope=_estimate_position_slope(sample) if "position" in sample else None,
        )

    @property
    def hour_count(self) -> int:
        return len(self.impressions_by_hour_and_scene)

    @property
    def impression_count(self) -> float:
        return float(self.impressions_by_hour_and_scene.sum())

    @property
    def impressions_by_scene(self) -> Floats:
        return np.asarray(self.impressions_by_hour_and_scene.sum(axis=0))

    @property
    def ctr(self) -> float:
        return float(self.clicks_by_scene.sum() / max(self.impression_count, 1))

    @property
    def hourly_traffic_shares(self) -> Floats:
        """The share of impressions in each of the 24 hours of the day."""
        totals = self.impressions_by_hour_and_scene.sum(axis=1).reshape(-1, 24).sum(axis=0)
        return np.asarray(totals / np.maximum(totals.sum(), 1))


def mark_session_starts(rows: pd.DataFrame) -> Bools:
    """Return whether each row starts a session. `rows` must be sorted by user and session.

    A session belongs to one scene. Without a session column, a gap over `SESSION_GAP_S` ends it.
    """

    def compute_differences(column: str) -> Floats:
        values = rows[column].cat.codes if rows[column].dtype == "category" else rows[column]
        return np.diff(values.to_numpy(float), prepend=-np.inf)

    if "session" in rows:
        is_start = compute_differences("session") != 0
    else:
        is_start = compute_differences("time") > SESSION_GAP_S
    return np.asarray(
        is_start | (compute_differences("user") != 0) | (compute_differences("scene") != 0)
    )


def _scan_log(
    log: pd.DataFrame, days: range, user_stride: int
) -> tuple[Floats, Floats, pd.DataFrame]:
    """Return impressions by hour and scene, clicks by scene, and a sample of the rows.

    The sample has every `user_stride`-th user. The log is read in chunks, to limit peak memory.
    """
    id_columns = [str(column) for column in log.select_dtypes("category") if column != "scene"]
    log = log.assign(**{column: log[column].cat.codes for column in id_columns})
    scene_count = len(log["scene"].cat.categories)
    hour_count = 24 * len(days)
    impressions = np.zeros(hour_count * scene_count)
    clicks = np.zeros(scene_count)
    samples = []
    for start in range(0, max(len(log), 1), _CHUNK_ROW_COUNT):
        chunk = log[start : start + _CHUNK_ROW_COUNT]
        chunk = chunk[(chunk["time"] >= days.start * DAY_S) & (chunk["time"] < days.stop * DAY_S)]
        chunk = chunk.assign(impressions=chunk.get("impressions", np.uint8(1)))
        hour_indices = (chunk["time"].to_numpy() / HOUR_S - 24 * days.start).astype(int)
        scene_indices = chunk["scene"].cat.codes.to_numpy()
        impressions += np.bincount(
            hour_indices * scene_count + scene_indices, chunk["impressions"], len(impressions)
        )
        clicks += np.bincount(scene_indices, chunk["clicks"], scene_count)
        samples.append(chunk[chunk["user"] % user_stride == 0])
    return impressions.reshape(hour_count, scene_count), clicks, pd.concat(samples)


def _estimate_position_slope(rows: pd.DataFrame) -> float | None:
    """Regress log(clicks / expected clicks) on position, with expectations from the scenes' CTRs.

    Returns None unless at least two positions have a click.
    """
    scene_totals = rows.groupby("scene", observed=True)[["clicks", "impressions"]].transform("sum")
    scene_ctr = scene_totals["clicks"] / scene_totals["impressions"].clip(lower=1)
    counts = pd.DataFrame(
        {"clicks": rows["clicks"].astype(float), "expected": scene_ctr * rows["impressions"]}
    )
    by_position = counts.groupby(rows["position"]).sum().query("clicks > 0")
    if len(by_position) < 2:
        return None
    log_ratios = np.log(by_position["clicks"] / by_position["expected"])
    positions = by_position.index.to_numpy(float)
    return float(np.polyfit(positions, log_ratios, 1, w=np.sqrt(by_position["clicks"]))[0])
