"""Point-in-time features of a log: each row sees only rows with a strictly earlier time."""

from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints

_PRIOR_ROW_COUNT = 5  # Shrinks the CTR of a key with few rows towards the base rate.


class _HistoryRanges(NamedTuple):
    """In sorted order, the history of row `i` is the rows from `starts[i]` up to `stops[i]`."""

    order: Ints  # Sorts the rows by key and then by time.
    starts: Ints
    stops: Ints


class FeatureStore:
    """Computes what a feature store would have served at the time of each row of a log.

    Only the rows where `is_observed` is true are part of any history. `base_rate` is the CTR that
    a key's CTR is compared with.
    """

    def __init__(
        self, time_s: Floats, is_clicked: Bools, is_observed: Bools, base_rate: float
    ) -> None:
        self._time_ranks = np.unique(time_s, return_inverse=True)[1]
        self._is_observed = is_observed
        self._is_observed_click = is_clicked & is_observed
        self._base_rate = base_rate

    def compute_ctr_features(self, keys: Ints) -> Floats:
        """Return two features of the earlier rows with the same key, with shape [rows, 2].

        The first is their smoothed CTR minus the base rate, and the second is the logarithm of
        their count. Both are scaled to be of order 1.
        """
        order, starts, stops = self._find_history_ranges(keys)
        increments = np.column_stack(
            [self._is_observed, self._is_observed_click - self._base_rate * self._is_observed]
        )[order]
        prefix_sums = np.vstack([[0, 0], increments.cumsum(axis=0)])
        row_counts, excess_clicks = (prefix_sums[stops] - prefix_sums[starts]).T
        click_std = np.sqrt(self._base_rate * (1 - self._base_rate))
        excess_ctr = 2 * excess_clicks / (row_counts + _PRIOR_ROW_COUNT) / click_std
        features = np.empty((len(keys), 2), np.float32)
        features[order] = np.column_stack([excess_ctr, np.log1p(row_counts) / 3])
        return features

    def get_recent_clicks(self, keys: Ints, values: Ints, click_count: int) -> Ints:
        """Return `values` at the latest earlier clicks with the same key, newest first.

        The shape is [rows, click_count], padded with 0.
        """
        order, starts, stops = self._find_history_ranges(keys)
        is_click = self._is_observed_click[order]
        earlier_click_counts = np.concatenate([[0], is_click.cumsum()])
        click_indices = earlier_click_counts[stops, None] - 1 - np.arange(click_count)
        is_in_history = click_indices >= earlier_click_counts[starts, None]
        clicked_values = np.append(values[order][is_click], 0)  # Index -1 is the padding.
        recent_values = np.empty((len(keys), click_count), np.int64)
        recent_values[order] = clicked_values[np.where(is_in_history, click_indices, -1)]
        return recent_values

    def _find_history_ranges(self, keys: Ints) -> _HistoryRanges:
        key_offsets = np.unique(keys, return_inverse=True)[1] * len(keys)
        order = np.argsort(key_offsets + self._time_ranks, kind="stable")
        sort_keys = (key_offsets + self._time_ranks)[order]
        return _HistoryRanges(
            order,
            starts=np.searchsorted(sort_keys, key_offsets[order]),
            stops=np.searchsorted(sort_keys, sort_keys),
        )
