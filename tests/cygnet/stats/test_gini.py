"""The Gini coefficient of lifts, raw and corrected for noise."""

import numpy as np
import pytest

from cygnet.stats.estimates import Lift
from cygnet.stats.gini import compute_gini, compute_lorenz_curve, estimate_lift_gini


def sample_measured_lifts(true_lifts, standard_errors, rng):
    """Return `true_lifts` with normal noise on the log scale."""
    log_lifts = rng.normal(np.log1p(true_lifts), standard_errors)
    return [
        Lift(value=np.expm1(log_lift), error=standard_error)
        for log_lift, standard_error in zip(log_lifts, standard_errors, strict=True)
    ]


@pytest.mark.parametrize(
    ("lifts", "expected"),
    [
        ([50.60, 47.20, 38.19, 53.51, 33.35, 46.53], 0.0858),
        ([53.91, 49.69, 41.56, 55.07, 37.70, 48.57], 0.0727),
        ([6.55, 5.29, 8.83, 2.92, 13.07, 4.40], 0.2651),
    ],
)
def test_gini_matches_table_13_of_the_swan_paper(lifts, expected):
    assert compute_gini(lifts) == pytest.approx(expected, abs=1e-4)


def test_gini_equals_the_pairwise_formula_with_negative_lifts():
    lifts = np.random.default_rng(0).normal(size=30)
    expected = np.abs(lifts[:, None] - lifts).sum() / (2 * 30 * np.abs(lifts).sum())
    assert compute_gini(lifts) == pytest.approx(expected)
    assert compute_gini([-2, -2, -2]) == 0


def test_gini_is_twice_the_area_between_the_lorenz_curve_and_its_chord():
    lifts = np.random.default_rng(0).normal(0.5, 1, 30)
    curve = compute_lorenz_curve(lifts)
    area = curve[-1] / 2 - np.trapezoid(curve, dx=1 / 30)
    assert 2 * area == pytest.approx(compute_gini(lifts))


@pytest.mark.parametrize(
    "sample_true_lifts",
    [lambda rng: rng.normal(0.1, 0.03, 50), lambda rng: 0.3 * rng.integers(2, size=50)],
    ids=["normal", "in half of the scenes"],
)
def test_interval_covers_the_true_gini_and_the_raw_value_is_biased_upwards(sample_true_lifts):
    rng = np.random.default_rng(0)
    is_covered = []
    raw_errors = []
    for _ in range(40):
        true_lifts = sample_true_lifts(rng)
        true_gini = compute_gini(true_lifts)
        measured_lifts = sample_measured_lifts(true_lifts, rng.uniform(0.02, 0.12, 50), rng)
        estimate = estimate_lift_gini(measured_lifts)
        is_covered.append(estimate.low <= true_gini <= estimate.high)
        raw_errors.append(estimate.raw - true_gini)
    assert np.mean(is_covered) >= 0.9
    assert np.mean(raw_errors) > 0.04


@pytest.mark.parametrize("lift", [0.2, -0.2])
def test_equal_lifts_have_a_gini_of_zero(lift):
    estimate = estimate_lift_gini([Lift(value=lift, error=0.01)] * 20)
    assert (estimate.raw, estimate.value, estimate.low) == pytest.approx((0, 0, 0), abs=1e-12)


def test_pure_noise_has_no_corrected_gini():
    rng = np.random.default_rng(0)
    estimates = [
        estimate_lift_gini(sample_measured_lifts(np.zeros(50), np.full(50, 0.05), rng))
        for _ in range(100)
    ]
    assert sum(estimate.value is not None for estimate in estimates) <= 3
