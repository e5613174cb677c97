"""Metrics of click prediction, each with every row's influence on it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cygnet.stats.arrays import Bools, Floats, Ints


class MetricWithInfluence(NamedTuple):
    """A metric, and each row's first-order effect on it.

    Influences summed by user give a clustered standard error. The difference of two models'
    influences gives a paired one.
    """

    value: float
    influences: Floats

    def aggregate_by_user(self, user_indices: Ints, user_count: int) -> MetricWithInfluence:
        influences = np.bincount(user_indices, self.influences, user_count)
        return MetricWithInfluence(self.value, np.asarray(influences, float))

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.influences))


def compute_auc(scores: Floats, clicked: Bools, groups: Ints) -> MetricWithInfluence | None:
    """Return the mean of the groups' AUCs, weighted by rows. Influences are DeLong's placements.

    Ties count as half. A group without both outcomes is skipped, and None means that all were.
    """
    order = np.lexsort((scores, groups))
    sorted_scores, is_click = scores[order], clicked[order]
    group_indices = np.unique(groups[order], return_inverse=True)[1]
    row_counts = np.bincount(group_indices)
    click_counts = np.bincount(group_indices, is_click)
    skip_counts = row_counts - click_counts
    group_sizes = np.where((click_counts > 0) & (skip_counts > 0), row_counts, 0)
    if not group_sizes.any():
        return None
    is_new_score = np.diff(sorted_scores, prepend=np.nan) != 0
    is_new_group = np.diff(group_indices, prepend=-1) != 0
    tie_indices = np.cumsum(is_new_score | is_new_group) - 1

    def compute_share_below(mask: Bools, counts: np.ndarray) -> Floats:
        """Return, for each row, the share of its group's `mask` rows that score lower."""
        tie_counts = np.bincount(tie_indices, mask)
        ranks = (tie_counts.cumsum() - tie_counts / 2)[tie_indices]
        ranks_in_group = ranks - (counts.cumsum() - counts)[group_indices]
        return np.asarray(ranks_in_group / np.maximum(counts, 1)[group_indices])

    placements = np.where(
        is_click,
        compute_share_below(~is_click, skip_counts),
        1 - compute_share_below(is_click, click_counts),
    )
    group_aucs = np.bincount(group_indices, placements * is_click) / np.maximum(click_counts, 1)
    weights = group_sizes / group_sizes.sum()
    class_sizes = np.where(is_click, click_counts[group_indices], skip_counts[group_indices])
    influences = np.empty(len(order))
    influences[order] = (
        weights[group_indices] * (placements - group_aucs[group_indices]) / class_sizes
    )
    return MetricWithInfluence(float(weights @ group_aucs), influences)


def compute_log_loss(log_odds: Floats, clicked: Bools) -> MetricWithInfluence:
    losses = -special.log_expit(np.where(clicked, log_odds, -log_odds).astype(float))
    return MetricWithInfluence(float(losses.mean()), (losses - losses.mean()) / len(losses))


def compute_calibration_ratio(log_odds: Floats, clicked: Bools) -> MetricWithInfluence | None:
    """Return predicted clicks divided by observed clicks, or None if there are no clicks."""
    if not clicked.any():
        return None
    probabilities = special.expit(log_odds.astype(float))
    ratio = float(probabilities.sum() / clicked.sum())
    return MetricWithInfluence(ratio, (probabilities - ratio * clicked) / clicked.sum())
