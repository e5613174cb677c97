"""The paced policy, which re-freshes above a price and adjusts that price to spend the budget ε."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from controller.inference import TrainedController, choose_mechanisms, compute_refresh_advantage
from controller.rate_limiter import TokenBucket
from sim.arrays import Floats, Ints
from sim.protocols import Choice, Moment, Policy

PRICE_WINDOW_SIZE = 2_000
"""The number of recent decisions whose values determine the price."""
TOKEN_RESERVE_SHARE = 0.3
"""The share of the last hour's tokens that is reserved for bursts."""
PACING_GAIN = 0.5
MAX_PACING_MULTIPLIER = 1.25
"""The highest target rate as a multiple of ε, so tokens saved in an incident cause no burst."""


@dataclass(frozen=True)
class TrainedPacedController(TrainedController):
    """A trained controller with the statistics that pacing needs.

    Attributes:
        typical_values: `PRICE_WINDOW_SIZE` predicted re-fresh values, which set the initial price.
        decisions_per_session: The mean number of decisions in a training session.
        latency_penalty_per_s: The clicks lost to abandonment per second of re-fresh latency.
    """

    typical_values: Floats
    decisions_per_session: float
    latency_penalty_per_s: float


def compute_network_adjustments(
    network_stats: Floats, training_latency_s: float, latency_penalty_per_s: float
) -> Floats:
    """Return each network class's delivery probability and latency penalty, as [classes, 2].

    Predicted values already include the cost of the average latency in training, so only the
    latency above that average is penalized.

    Args:
        network_stats: Each class's success rate and mean latency in seconds, as [classes, 2].
        training_latency_s: The mean latency of a re-fresh in the training data.
        latency_penalty_per_s: The clicks lost per second of latency.
    """
    success_rate = network_stats[:, 0]
    latency_s = network_stats[:, 1]
    excess_latency_s = np.maximum(latency_s - training_latency_s, 0)
    return np.column_stack([success_rate.clip(1e-6), latency_penalty_per_s * excess_latency_s])


class PacedPolicy(Policy):
    """A policy whose price is the quantile of recent values that admits a target share.

    The target is ε. It rises while tokens accumulate, falls while they are scarce, and never
    exceeds the fleet's headroom. The price is never negative, so a re-fresh whose value is lower
    than its latency penalty is not requested.
    """

    def __init__(
        self,
        score_mechanisms: Callable[[Moment], Floats],
        bucket: TokenBucket,
        decisions_per_session: float,
        typical_values: Floats,
        network_adjustments: Floats | None = None,
    ) -> None:
        self._score_mechanisms = score_mechanisms
        self._bucket = bucket
        self._recent_values = typical_values
        self._decisions_per_session = decisions_per_session
        self._network_adjustments = network_adjustments

    def decide(self, decision_context: Moment) -> Choice:
        scores = self._score_mechanisms(decision_context)
        thresholds = self.update_thresholds(
            compute_refresh_advantage(scores), decision_context.network, decision_context.headroom
        )
        return choose_mechanisms(scores, thresholds)

    def update_thresholds(self, advantage: Floats, network: Ints, headroom: Floats) -> Floats:
        """Record a batch of decisions, and return the `advantage` above which each re-freshes.

        `network` is each decision's network class, and `headroom` is the number of re-freshes per
        session that the fleet can serve.
        """
        if self._network_adjustments is None:
            delivery_probability, latency_penalty = 1, 0
        else:
            delivery_probability, latency_penalty = self._network_adjustments[network].T
        net_values = delivery_probability * advantage - latency_penalty
        self._recent_values = np.concatenate([self._recent_values, net_values])[-PRICE_WINDOW_SIZE:]
        return np.asarray((self.compute_price(headroom) + latency_penalty) / delivery_probability)

    def compute_price(self, headroom: Floats) -> Floats:
        """Return the price at each `headroom`, or infinity where no re-fresh is allowed."""
        epsilon = self._bucket.epsilon
        reserve_error = self._bucket.fill_ratio / TOKEN_RESERVE_SHARE - 1
        pacing_multiplier = min(1 + PACING_GAIN * reserve_error, MAX_PACING_MULTIPLIER)
        budget_share = min(epsilon * pacing_multiplier, 1) if epsilon < 1 else 1
        target_share = np.minimum(headroom / self._decisions_per_session, budget_share)
        rejected_count = ((1 - target_share) * len(self._recent_values)).astype(int)
        prices = np.concatenate([[0], np.maximum(np.sort(self._recent_values), 0)])
        return np.where(target_share > 0, prices[rejected_count], np.inf)
