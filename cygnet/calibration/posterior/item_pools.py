"""Estimate which items each scene's feeds included, and how the logging ranker ordered them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cygnet.calibration.posterior.training_log import ImpressionArrays
from sim.arrays import Floats, Ints

_MIN_REACH_PROBABILITY = 0.05  # caps the inverse-probability weights
_MAX_DEPTH = 1_000
_PRIOR_IMPRESSION_COUNT = 2  # shrinks an item's rank score to 0


class ItemPoolStatistics(NamedTuple):
    """The `stock*` fields of `ObservedFeatures`, which documents them."""

    stock: Ints
    stock_starts: Ints
    stock_shown: Ints
    stock_held: Floats
    stock_rank: Floats


def estimate_item_pools(
    rows: ImpressionArrays,
    scene_count: int,
    item_count: int,
    impressions_per_visit: float,
    rng: np.random.Generator,
) -> tuple[ItemPoolStatistics, float]:
    """Return the item pools, and the correlation of `stock_rank` with the logging ranker's scores.

    Each row is weighted by the inverse of the number of sessions that reached its depth, which
    corrects for the sessions that ended earlier. `impressions_per_visit` scales the weights of
    aggregated rows, which are sessions of one impression each.
    """
    depths = rows.session_position.clip(max=_MAX_DEPTH)
    weights = impressions_per_visit / _count_sessions_at_depth(rows, depths, scene_count)
    pair_indices, pair_keys = pd.factorize(
        rows.scene_indices * np.int64(item_count) + rows.item_indices
    )
    pair_scenes, pair_items = np.divmod(pair_keys, item_count)
    impression_counts = np.bincount(pair_indices)
    inclusion_rates = np.bincount(pair_indices, weights)

    # A pair's rank score is the weighted mean of how far above its scene's mean depth it appeared.
    scene_weights = np.bincount(rows.scene_indices, weights, scene_count).clip(1e-12)
    mean_depths = np.bincount(rows.scene_indices, weights * depths, scene_count) / scene_weights
    row_scores = weights * (mean_depths[rows.scene_indices] - depths)
    score_sums = np.bincount(pair_indices, row_scores)
    weight_sums = inclusion_rates + _PRIOR_IMPRESSION_COUNT * inclusion_rates / impression_counts
    rank_scores = score_sums / weight_sums
    score_stds = np.sqrt(
        np.bincount(pair_scenes, inclusion_rates * rank_scores**2)
        / np.bincount(pair_scenes, inclusion_rates).clip(1e-12)
    )
    leave_one_out_scores = (score_sums[pair_indices] - row_scores) / (
        weight_sums[pair_indices] - weights
    )

    order = np.lexsort((pair_items, -impression_counts, pair_scenes))
    z_scores = rank_scores / np.maximum(score_stds[pair_scenes], 1e-9)
    pools = ItemPoolStatistics(
        stock=pair_items[order].astype(np.int32),
        stock_starts=np.searchsorted(pair_scenes[order], range(scene_count + 1)),
        stock_shown=impression_counts[order].astype(np.int32),
        stock_held=inclusion_rates[order].astype(np.float32),
        stock_rank=z_scores[order].astype(np.float32),
    )
    return pools, _estimate_rank_correlation(leave_one_out_scores, depths, rng)


def _count_sessions_at_depth(rows: ImpressionArrays, depths: Ints, scene_count: int) -> Floats:
    """Return, for each row, how many of its scene's sessions reached its depth, with a floor."""
    bin_indices = rows.scene_indices * np.int64(_MAX_DEPTH + 1) + depths
    bin_count = scene_count * (_MAX_DEPTH + 1)
    session_counts = np.bincount(bin_indices, minlength=bin_count).reshape(scene_count, -1)
    min_counts = _MIN_REACH_PROBABILITY * session_counts[:, :1] + 1e-9
    return np.asarray(np.maximum(session_counts, min_counts).ravel()[bin_indices])


def _estimate_rank_correlation(scores: Floats, depths: Ints, rng: np.random.Generator) -> float:
    """Return sin(πτ/2), where Kendall's τ is between `scores` and the order within sessions.

    For normal variables, this is their Pearson correlation (Greiner's relation). τ is estimated by
    pairing each row with a random earlier row of its session.
    """
    later_rows = np.flatnonzero(depths)
    earlier_rows = later_rows - 1 - rng.integers(depths[later_rows])
    concordance = np.sign(scores[earlier_rows] - scores[later_rows]).sum()
    tau = max(concordance / max(len(later_rows), 1), 0)
    return float(np.sin(np.pi * tau / 2))
