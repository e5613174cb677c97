"""Gini coefficients: the inequality of lifts across scenes, or of exposure across items."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cygnet.stats.arrays import Floats
from cygnet.stats.estimates import ALPHA, GiniEstimate, Lift
from cygnet.stats.missing_reasons import MissingReason

_MIN_SCENE_COUNT = 5
_COMPONENT_COUNT = 16
_GIBBS_SWEEP_COUNT = 30
_RETAINED_SWEEP_COUNT = 15
_PRIOR_WIDENING = 1.5  # Of the normal fit, so that a component can reach an outlying scene.
_NONZERO_LIFT_ALPHA = 0.005
_MAX_INTERVAL_WIDTH = 0.5


def compute_gini(values: ArrayLike) -> Floats:
    """Return Σᵢⱼ|xᵢ − xⱼ| / (2n Σᵢ|xᵢ|) along the last axis, or NaN where all values are zero.

    For positive values this is the usual Gini coefficient. With negative ones it stays in [0, 1).
    """
    ordered = np.sort(np.asarray(values, np.float64), axis=-1)
    count = ordered.shape[-1]
    total_difference = np.maximum(ordered @ (2 * np.arange(count) - count + 1), 0)
    with np.errstate(invalid="ignore"):
        return np.asarray(total_difference / (count * np.abs(ordered).sum(axis=-1)))


def compute_lorenz_curve(values: ArrayLike) -> Floats:
    """Return the cumulative sum of the sorted values over Σ|x|, starting from 0.

    Negative values take the curve below 0. The Gini coefficient is twice the area between the
    curve and the straight line that joins its ends.
    """
    ordered = np.sort(np.asarray(values, np.float64), axis=-1)
    cumulative = np.insert(ordered.cumsum(-1), 0, 0, axis=-1)
    return np.asarray(cumulative / np.abs(ordered).sum(-1, keepdims=True))


def estimate_lift_gini(lifts: Iterable[Lift]) -> GiniEstimate:
    """Return the Gini coefficient of the scenes' lifts, both raw and corrected for noise."""
    log_lifts, errors = _get_log_lifts(lifts)
    scene_count = len(log_lifts)
    if scene_count < 2:
        return GiniEstimate.from_reason(MissingReason.TOO_FEW_SCENES, minimum=2)
    if not log_lifts.any():
        return GiniEstimate.from_reason(MissingReason.SCENE_LIFTS_ALL_ZERO)
    raw = float(compute_gini(np.expm1(log_lifts)))
    if scene_count < _MIN_SCENE_COUNT:
        return GiniEstimate(
            raw=raw,
            reason_code=MissingReason.TOO_FEW_SCENES,
            reason_values={"minimum": _MIN_SCENE_COUNT},
        )

    mean_lift = np.average(log_lifts, weights=errors**-2.0)
    mean_lift_p = special.chdtrc(1, (mean_lift**2 / errors**2).sum())
    any_lift_p = special.chdtrc(scene_count, ((log_lifts / errors) ** 2).sum())
    if min(mean_lift_p, any_lift_p) >= _NONZERO_LIFT_ALPHA:
        return GiniEstimate(raw=raw, reason_code=MissingReason.SCENE_LIFTS_NOT_SIGNIFICANT)
    samples = compute_gini(np.expm1(_sample_posterior(log_lifts, errors)))
    low, median, high = np.quantile(samples, [ALPHA / 2, 0.5, 1 - ALPHA / 2])
    # No sample is perfectly equal, so Cochran's Q decides whether the interval includes 0.
    if special.chdtrc(scene_count - 1, (((log_lifts - mean_lift) / errors) ** 2).sum()) > ALPHA:
        low = 0
    if high - low > _MAX_INTERVAL_WIDTH:
        return GiniEstimate(raw=raw, reason_code=MissingReason.SCENE_LIFTS_TOO_NOISY)
    return GiniEstimate(raw=raw, value=min(median, raw), low=min(low, raw), high=high)


def estimate_lift_lorenz_curves(lifts: Sequence[Lift]) -> dict[str, Floats]:
    """Return the curves behind `estimate_lift_gini`'s `raw` and `value`, where those exist."""
    log_lifts, errors = _get_log_lifts(lifts)
    gini = estimate_lift_gini(lifts)
    curves = {}
    if gini.raw is not None:
        curves["raw"] = compute_lorenz_curve(np.expm1(log_lifts))
    if gini.value is not None:
        samples = np.expm1(_sample_posterior(log_lifts, errors))
        curves["value"] = compute_lorenz_curve(samples).mean(axis=0)
    return curves


def _get_log_lifts(lifts: Iterable[Lift]) -> tuple[Floats, Floats]:
    """Return log(1 + lift) and its standard error, for the lifts that have a value."""
    pairs = [(lift.value, lift.error) for lift in lifts if lift.value is not None]
    values, errors = np.array(pairs, np.float64).reshape(-1, 2).T
    return np.log1p(values), np.maximum(errors, 1e-9)


def _sample_posterior(log_lifts: Floats, errors: Floats) -> Floats:
    """Return samples of the true log lifts, shape [samples, scenes], from short Gibbs chains.

    The prior is a mixture of point masses with Dirichlet weights. One normal distribution would
    miss the Gini coefficient of lifts that are skewed, or that only some scenes have.
    """
    rng = np.random.default_rng(0)
    chain_count = int(np.clip(4_000 // len(log_lifts), 16, 80))
    prior_mean, prior_std = _sample_hyperparameters(log_lifts, errors, chain_count, rng)
    concentration = np.geomspace(1, 30, chain_count)[:, None] / _COMPONENT_COUNT
    locations = rng.normal(prior_mean, prior_std, (chain_count, _COMPONENT_COUNT))
    weights = np.ones(locations.shape)
    chain_indices = np.arange(chain_count)[:, None]
    samples = []

    def sum_by_component(assignments: np.ndarray, scene_values: Floats) -> Floats:
        cell_indices = (chain_indices * _COMPONENT_COUNT + assignments).ravel()
        sums = np.bincount(cell_indices, np.tile(scene_values, chain_count), locations.size)
        return np.asarray(sums, float).reshape(locations.shape)

    for _ in range(_GIBBS_SWEEP_COUNT):
        # The negative log-likelihood, with shape [components, chains, scenes].
        loss = (((locations.T[:, :, None] - log_lifts) / errors) ** 2 / 2).astype(np.float32)
        cumulative = np.cumsum(weights.T[:, :, None] * np.exp(loss.min(axis=0) - loss), axis=0)
        assignments = (cumulative < rng.random(cumulative.shape[1:]) * cumulative[-1]).sum(axis=0)
        scene_counts = sum_by_component(assignments, np.ones(len(errors)))
        weights = rng.gamma(concentration + scene_counts) + 1e-30
        precision = prior_std**-2 + sum_by_component(assignments, errors**-2.0)
        weighted_sum = sum_by_component(assignments, log_lifts / errors**2)
        mean = (prior_mean / prior_std**2 + weighted_sum) / precision
        locations = rng.normal(mean, precision**-0.5)
        samples.append(locations[chain_indices, assignments])
    return np.concatenate(samples[-_RETAINED_SWEEP_COUNT:])


def _sample_hyperparameters(
    log_lifts: Floats, errors: Floats, sample_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Sample μ and τ of a normal random-effects model with flat priors, each [sample_count, 1]."""
    std_grid = 3 * (log_lifts.std() + errors.min()) * np.linspace(0, 1, 201)[1:, None] ** 2
    precision = 1 / (errors**2 + std_grid**2)
    total_precision = precision.sum(axis=1, keepdims=True)
    means = (precision * log_lifts).sum(axis=1, keepdims=True) / total_precision
    deviance = (precision * (log_lifts - means) ** 2 - np.log(precision)).sum(axis=1)
    # The grid is denser near zero, so the width that each point represents grows as √τ.
    log_weight = (np.log(std_grid / total_precision)[:, 0] - deviance) / 2
    weight = np.exp(log_weight - log_weight.max())
    indices = rng.choice(len(std_grid), sample_count, p=weight / weight.sum())
    mean_samples = rng.normal(means[indices], total_precision[indices] ** -0.5)
    return mean_samples, _PRIOR_WIDENING * std_grid[indices]
