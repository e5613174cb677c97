"""Tests of the counter-based random number generator."""

import numpy as np
import pytest
from scipy import stats

from sim.randomness import KeyedRng, fold_in, sample_poisson_process

RNG = KeyedRng.from_seed(1, "test").split(50_000)


def test_fold_in_matches_splitmix64():
    # These are the reference generator's first outputs from the seed 1234567.
    state = np.full(3, 1234567, np.uint64)
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert fold_in(state, np.arange(3)).tolist() == expected


@pytest.mark.parametrize(
    ("method_name", "distribution"),
    [("sample_uniform", "uniform"), ("sample_normal", "norm"), ("sample_exponential", "expon")],
)
def test_samples_follow_their_distribution(method_name, distribution):
    assert stats.kstest(getattr(RNG, method_name)(), distribution).pvalue > 0.01


def test_sample_depends_only_on_its_keys():
    keys = np.array([40_000, 3, 17])
    assert np.array_equal(
        KeyedRng.from_seed(1, "test", keys).sample_normal(), RNG.sample_normal()[keys]
    )


def test_adjacent_keys_streams_and_seeds_are_uncorrelated():
    other_seed_samples = KeyedRng.from_seed(2, "test").split(50_000).sample_uniform()
    samples = [
        RNG.sample_uniform(),
        np.roll(RNG.sample_uniform(), 1),
        RNG.derive("x").sample_uniform(),
        other_seed_samples,
    ]
    assert np.abs(np.corrcoef(samples) - np.eye(4)).max() < 0.015


def test_poisson_process_has_poisson_counts_and_uniform_times():
    process_indices, _, event_times = sample_poisson_process(RNG, np.full(50_000, 2.5))
    event_counts = np.bincount(process_indices, minlength=50_000)
    assert (event_counts.mean(), event_counts.var()) == pytest.approx((2.5, 2.5), rel=0.02)
    assert stats.kstest(event_times, "uniform").pvalue > 0.01
