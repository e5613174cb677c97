"""Estimate the size and the activity of the user population from sessions per user."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from cygnet.calibration.log_statistics import LogStatistics
from sim.arrays import Floats

MAX_SESSIONS_PER_DAY = 20


class UserActivity(NamedTuple):
    """A log-normal distribution of session rates over a population."""

    population_size: float  # includes the users who have no session in the log
    sessions_per_day: float  # the mean rate
    activity_spread: float  # the standard deviation of the log of the rate


def estimate_user_activity(statistics: LogStatistics) -> UserActivity:
    """Fit a zero-truncated Poisson log-normal to the session counts, by maximum likelihood."""
    session_counts, user_counts = np.unique(statistics.sessions_by_user, return_counts=True)
    # The normal distribution is integrated numerically, on a grid of z-scores.
    z_scores = np.linspace(-5, 3.5, 171)
    densities = np.exp(-(z_scores**2) / 2)
    weights = densities / densities.sum()

    def compute_rates(log_mean: float, sigma: float) -> Floats:
        return np.asarray(np.exp(log_mean + sigma * z_scores - sigma**2 / 2))

    def compute_negative_log_likelihood(parameters: Floats) -> float:
        rates = compute_rates(*parameters)
        log_likelihoods = special.logsumexp(
            session_counts[:, None] * np.log(rates) - rates, b=weights, axis=1
        )
        log_visit_probability = np.log(weights @ -np.expm1(-rates))
        return -float(user_counts @ (log_likelihoods - log_visit_probability) / user_counts.sum())

    initial_parameters = [np.log(statistics.sessions_by_user.mean()), 0.9]
    log_mean, sigma = optimize.minimize(
        compute_negative_log_likelihood, initial_parameters, bounds=[(-3, 9), (0.01, 2)]
    ).x
    visit_probability = weights @ -np.expm1(-compute_rates(log_mean, sigma))
    day_count = statistics.hour_count / 24
    return UserActivity(
        population_size=user_counts.sum() / statistics.user_sample_fraction / visit_probability,
        sessions_per_day=min(np.exp(log_mean) / day_count, MAX_SESSIONS_PER_DAY),
        activity_spread=sigma,
    )
