"""Gibbs sampling for a logistic model whose log-odds are a sum of random effects.

Given a Pólya-Gamma variable for each row, the log-likelihood is quadratic in the log-odds (Polson,
Scott and Windle, 2013). Each effect is then Gaussian given the others, and is sampled together
with its standard deviation.

A Gaussian's *information* is its precision times its mean, as in the canonical parameterization.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints, compile_kernel
from sim.randomness import fold_in, to_uniform

_COEFFICIENT_STD_GRID = np.geomspace(0.002, 3, 60)
# The prior of a standard deviation s is s^(_PRIOR_SHAPE - 1) / (1 + (s / scale)²). A shape of 1 is
# a half-Cauchy, under which several effects that can each fit noise would never all be near zero.
_PRIOR_SHAPE = 0.2
_MIN_POSITIVE_ODDS = 0.1  # Negative rows are downsampled until the odds are at least this.
_UNIT_MULTIPLIER = np.ones(1, np.float32)


class QuadraticLikelihood(NamedTuple):
    """Each row's log-odds, and the gradient and negated curvature of its log-likelihood there.

    The gradient and the curvature of a held-out row are zero.
    """

    log_odds: Floats
    gradient: Floats
    curvature: Floats

    @classmethod
    def create_flat(cls, row_count: int, log_odds: float) -> QuadraticLikelihood:
        """Return constant log-odds, with zero gradient and curvature."""
        gradient, curvature = np.zeros((2, row_count), np.float32)
        return cls(np.full(row_count, log_odds, np.float32), gradient, curvature)


class TrainingLabels(NamedTuple):
    """Each row's binary outcome, and whether the likelihood includes the row."""

    is_positive: Bools
    is_included: Bools
    downsampling_offset: float  # the increase in log-odds that downsampling the negatives causes

    @classmethod
    def from_outcomes(
        cls, is_positive: Bools, is_training: Bools, rng: np.random.Generator
    ) -> TrainingLabels:
        """Include the training rows, and downsample the negatives if positives are rare.

        Such negatives carry little information, and make the sampler mix slowly.
        """
        positive_count = max(int(np.sum(is_positive & is_training)), 1)
        negative_count = max(int(is_training.sum()) - positive_count, 1)
        sampling_rate = min(positive_count / negative_count / _MIN_POSITIVE_ODDS, 1)
        is_sampled = rng.random(len(is_positive), np.float32) < sampling_rate
        return cls(is_positive, is_training & (is_positive | is_sampled), -math.log(sampling_rate))


@dataclass
class RandomEffect:
    """One value for each level, such as each item, with a normal prior that is linear in features.

    The prior is `values ~ Normal(features @ coefficients + intercept, std)`.

    Attributes:
        level_indices: [rows]
        features: [levels, features]
        prior_scale: The scale of the priors of `std` and of the coefficients' standard deviation.
        is_std_sampled: If False, `std` stays at `prior_scale`.
        has_intercept: If False, `intercept` stays at 0.
    """

    level_indices: Ints
    features: Floats
    prior_scale: float = 0.3
    is_std_sampled: bool = True
    has_intercept: bool = False

    def __post_init__(self) -> None:
        self.values: Floats = np.zeros(len(self.features), np.float32)
        self.coefficients = np.zeros(self.features.shape[1], np.float32)
        self.std = self.prior_scale
        self.intercept = np.float32(0)

    @property
    def _prior_mean(self) -> Floats:
        return np.asarray(self.features @ self.coefficients + self.intercept)

    @property
    def row_values(self) -> Floats:
        """The value of each row's level."""
        return _gather_values(self.values, self.level_indices)

    def sample_conditional(
        self,
        likelihood: QuadraticLikelihood,
        rng: np.random.Generator,
        multipliers: Floats = _UNIT_MULTIPLIER,
    ) -> None:
        """Resample this effect given all others, and update `likelihood` in place.

        The effect adds `multipliers * row_values` to the log-odds.
        """
        precision, information = _sum_by_level(
            self.level_indices, multipliers, likelihood, self.values
        )
        if self.is_std_sampled:
            self._sample_std(precision, information - precision * self._prior_mean, rng)
        variance = np.float32(self.std**2)
        shrinkage = 1 / (1 + variance * precision)  # the prior's weight in the posterior mean
        self._sample_coefficients(precision * shrinkage, information * shrinkage, rng)
        values = shrinkage * (self._prior_mean + variance * information)
        posterior_std = np.float32(self.std) * np.sqrt(shrinkage)
        values += posterior_std * rng.standard_normal(len(shrinkage), np.float32)
        _update_likelihood(self.level_indices, multipliers, likelihood, values - self.values)
        self.values = values

    def _sample_std(
        self, precision: Floats, residual_information: Floats, rng: np.random.Generator
    ) -> None:
        """Take a noisy Fisher scoring step on log(`std`), with `values` integrated out."""
        variance = np.float32(self.std**2)
        shrinkage = 1 / (1 + variance * precision)
        reliability = 1 - shrinkage
        squared_residual_sum = np.square(residual_information * shrinkage).sum(dtype=float)
        score = variance * squared_residual_sum - reliability.sum(dtype=float)
        fisher_information = 2 * np.square(reliability).sum(dtype=float) + 2
        posterior_score = score + _PRIOR_SHAPE - 2 / (1 + (self.prior_scale / self.std) ** 2)
        step = posterior_score / fisher_information + rng.normal() / fisher_information**0.5
        self.std = max(self.std * math.exp(np.clip(step, -0.7, 0.7)), self.prior_scale / 100)

    def _sample_coefficients(
        self, weights: Floats, level_information: Floats, rng: np.random.Generator
    ) -> None:
        """Sample `coefficients` and `intercept`, by Bayesian weighted least squares."""
        total_weight = weights.sum(dtype=float) + 0.1
        feature_sums = (weights @ self.features).astype(float)
        weighted_mean = level_information.sum(dtype=float) / total_weight
        weighted_features = self.features * np.sqrt(weights)[:, None]
        precision = (weighted_features.T @ weighted_features).astype(float)
        information = (level_information @ self.features).astype(float)
        if self.has_intercept:  # Integrate the intercept out.
            precision = precision - np.outer(feature_sums, feature_sums) / total_weight
            information = information - feature_sums * weighted_mean

        eigenvalues, eigenvectors = np.linalg.eigh(precision)
        # Smaller eigenvalues are rounding errors.
        is_identified = eigenvalues > 1e-5 * eigenvalues.max(initial=0)
        eigenvalues = eigenvalues * is_identified
        information = information @ eigenvectors * is_identified
        variances = self._sample_coefficient_variances(eigenvalues, information, rng)
        rotated_coefficients = rng.normal(information * variances, np.sqrt(variances))
        self.coefficients = (eigenvectors @ rotated_coefficients).astype(np.float32)
        if self.has_intercept:
            intercept_mean = weighted_mean - feature_sums @ self.coefficients / total_weight
            self.intercept = np.float32(rng.normal(intercept_mean, total_weight**-0.5))

    def _sample_coefficient_variances(
        self, eigenvalues: Floats, information: Floats, rng: np.random.Generator
    ) -> Floats:
        """Sample the coefficients' prior standard deviation, and return the posterior variances.

        This shrinks the coefficients of uninformative features to zero. The sample is taken from
        `_COEFFICIENT_STD_GRID` by the Gumbel-max trick.
        """
        stds = _COEFFICIENT_STD_GRID
        variances = 1 / (eigenvalues + stds[:, None] ** -2)
        log_shrinkage = np.log(variances / stds[:, None] ** 2)
        log_evidence = (information**2 * variances + log_shrinkage).sum(axis=1) / 2
        log_prior = np.log(stds**_PRIOR_SHAPE / (1 + (stds / self.prior_scale) ** 2))
        grid_index = np.argmax(log_evidence + log_prior + rng.gumbel(size=len(stds)))
        return np.asarray(variances[grid_index])


@compile_kernel
def sample_polya_gamma(
    likelihood: QuadraticLikelihood,
    labels: TrainingLabels,
    log_odds_offsets: Floats,
    examination_probabilities: Floats,
    page_positions: Ints,
    seed: int,
) -> None:
    """Sample each row's Pólya-Gamma variable, and set the gradient and curvature of `likelihood`.

    The probability of a positive label is
    `examination_probabilities[page_positions] * sigmoid(log_odds + log_odds_offsets)`.
    """
    log_odds, gradient, curvature = likelihood
    is_positive, is_included, downsampling_offset = labels
    for row in range(len(is_positive)):
        gradient[row] = curvature[row] = 0
        if not is_included[row]:
            continue
        rng_state = fold_in(np.uint64(seed), row)
        logit = log_odds[row] + log_odds_offsets[row]
        examination = examination_probabilities[page_positions[row]]
        if (
            examination < 1
            and not is_positive[row]
            and to_uniform(rng_state) * (1 + (1 - examination) * math.exp(logit)) > examination
        ):
            continue  # The user did not examine the item, so the row is uninformative.
        # Sample the first two terms of the variable's series, and use the mean of the rest.
        tilt = max(abs(logit + downsampling_offset), 1e-3)
        omega = (1 - 2 / (1 + math.exp(tilt))) / (2 * tilt)
        for term in range(2):
            scale = 1 / (2 * (math.pi * (term + 0.5)) ** 2 + tilt**2 / 2)
            omega -= scale * (1 + math.log(to_uniform(fold_in(rng_state, term))))
        gradient[row] = is_positive[row] - 0.5 - omega * (logit + downsampling_offset)
        curvature[row] = omega


@compile_kernel
def _sum_by_level(
    level_indices: Ints, multipliers: Floats, likelihood: QuadraticLikelihood, values: Floats
) -> tuple[Floats, Floats]:
    """Return the precision and the information that each level's rows give about its value."""
    _, gradient, curvature = likelihood
    stride = len(multipliers) > 1  # A single multiplier is broadcast.
    sums = np.zeros((len(values), 2))
    curvature_sum = gradient_sum = 0.0
    for row in range(len(level_indices)):
        level = np.uint32(level_indices[row])
        multiplier = multipliers[row * stride]
        curvature_sum += multiplier * multiplier * curvature[row]
        gradient_sum += multiplier * gradient[row]
        # Write once for each run of equal levels, since a user's rows are contiguous.
        if row + 1 == len(level_indices) or level_indices[row + 1] != level:
            sums[level, 0] += curvature_sum
            sums[level, 1] += gradient_sum
            curvature_sum = gradient_sum = 0.0
    return sums[:, 0].astype(np.float32), (sums[:, 1] + sums[:, 0] * values).astype(np.float32)


@compile_kernel
def _update_likelihood(
    level_indices: Ints, multipliers: Floats, likelihood: QuadraticLikelihood, deltas: Floats
) -> None:
    """Update the log-odds and the gradient after each level's value has changed by `deltas`."""
    log_odds, gradient, curvature = likelihood
    stride = len(multipliers) > 1
    for row in range(len(level_indices)):
        delta = multipliers[row * stride] * deltas[np.uint32(level_indices[row])]
        log_odds[row] += delta
        gradient[row] -= curvature[row] * delta


@compile_kernel
def _gather_values(values: Floats, level_indices: Ints) -> Floats:
    """Return `values[level_indices]`, without NumPy's copy of the indices to 64 bits."""
    row_values = np.empty(len(level_indices), np.float32)
    for row in range(len(level_indices)):
        row_values[row] = values[np.uint32(level_indices[row])]
    return row_values
