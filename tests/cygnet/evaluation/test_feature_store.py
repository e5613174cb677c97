"""Point-in-time features of a log."""

import numpy as np
import pytest

from cygnet.evaluation.feature_store import FeatureStore


def test_features_use_only_strictly_earlier_rows():
    rng = np.random.default_rng(0)
    time_s = rng.integers(30, size=300)
    keys = rng.integers(5, size=300)
    is_clicked = rng.random(300) < 0.4
    row_numbers = np.arange(1, 301)
    store = FeatureStore(time_s, is_clicked, np.ones(300, bool), base_rate=0.5)

    ctr_features = store.compute_ctr_features(keys)
    recent_clicks = store.get_recent_clicks(keys, row_numbers, click_count=2)

    for index in range(300):
        is_earlier = (keys == keys[index]) & (time_s < time_s[index])
        row_count = is_earlier.sum()
        click_count = is_clicked[is_earlier].sum()
        expected_features = [
            4 * (click_count - row_count / 2) / (row_count + 5),
            np.log1p(row_count) / 3,
        ]
        assert ctr_features[index] == pytest.approx(expected_features, abs=1e-6)
        expected_times_s = sorted(time_s[is_earlier & is_clicked], reverse=True)[:2]
        assert [time_s[number - 1] for number in recent_clicks[index] if number] == expected_times_s
