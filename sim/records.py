"""The results that the engine returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
from scipy import sparse

from sim.arrays import Floats, Ints, RowBatch
from sim.observations import Log

ExperimentView = Literal["split", "truth"]
"""The two ways to simulate an experiment: as a split test, and as each arm's full rollout."""
_FLOAT_TOTAL_NAMES = ("expected_clicks", "expected_orders", "thin_clicks", "wait_s")


@dataclass(frozen=True)
class SessionTotals(RowBatch):
    """The totals of each session, one per row. The field names are stored as Parquet columns."""

    user: Ints
    scene: Ints
    start_s: Floats
    end_s: Floats
    expected_clicks: Floats  # the sum of the hidden click probabilities, used only for true lifts
    expected_orders: Floats
    thin_clicks: Floats  # the part of `expected_clicks` that comes from low-support items
    wait_s: Floats  # the total latency
    impressions: Ints
    thin_impressions: Ints  # impressions of items with low support in a fitted world's log
    clicks: Ints
    orders: Ints
    decisions: Ints
    reranks: Ints  # decisions that were served by Mechanism.DEVICE, including fallbacks
    refreshes: Ints  # re-freshes that were sent, whether or not they succeeded
    rankings: Ints  # requests that need a GPU: the initial one, its retries, and re-freshes
    cloud_requests: Ints  # `rankings`, plus cache refills and their retries
    timeouts: Ints  # cloud requests that were dropped, lost or late
    fallbacks: Ints  # re-freshes that timed out, so that the page came from the cache
    items_received: Ints

    @classmethod
    def from_arrivals(cls, user: Ints, scene: Ints, time_s: Floats) -> SessionTotals:
        """Return zero totals for sessions that start at `time_s`."""
        columns: dict[str, np.ndarray] = {
            "user": user,
            "scene": scene,
            "start_s": time_s,
            "end_s": time_s.copy(),
        }
        for field in fields(cls):
            if field.name not in columns:
                dtype = np.float64 if field.name in _FLOAT_TOTAL_NAMES else np.int32
                columns[field.name] = np.zeros(len(user), dtype)
        return cls(**columns)


@dataclass(frozen=True)
class RolloutResult:
    """The result of simulating one arm for one period."""

    sessions: SessionTotals
    exposure: sparse.csr_array  # [scenes, pool size], the impression count of each pool item
    log: Log  # only the sessions of the logged users

    @classmethod
    def merge(cls, shards: Sequence[RolloutResult]) -> RolloutResult:
        """Combine the results of `shards`, which have disjoint users."""
        return cls(
            SessionTotals.concatenate([shard.sessions for shard in shards]),
            sum((shard.exposure for shard in shards[1:]), shards[0].exposure),
            Log.concatenate([shard.log for shard in shards]),
        )
