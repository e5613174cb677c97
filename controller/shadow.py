"""Shadow scoring: the cloud retrieves and ranks at every logged decision, even if not served.

Observed clicks are too noisy to show which re-freshes gain most. The cloud's click model gives an
estimate with far lower variance, and a production system can compute it offline from its logs.
"""

from dataclasses import dataclass

import numpy as np

from controller.features import ControllerEncoder
from controller.randomized import LoggedDecisions, RandomizedPolicy
from controller.valuation import (
    compute_cached_order,
    compute_expected_page_clicks,
    compute_refreshed_order,
    merge_device_scores,
    score_candidates,
    sigmoid,
)
from sim.arrays import Floats, Ints
from sim.observations import Log
from sim.protocols import Choice, Mechanism, Moment, Ranker


@dataclass(frozen=True)
class ShadowScoredDecisions:
    """Logged decisions with the estimated value of a re-fresh at each.

    Attributes:
        decisions: The N logged decisions.
        refresh_value: The clicks [N] that a re-fresh adds to the next page, less its latency cost.
        decisions_per_session: The mean number of decisions in a session.
        latency_penalty_per_s: The clicks lost to abandonment per second of re-fresh latency.
    """

    decisions: LoggedDecisions
    refresh_value: Floats
    decisions_per_session: float
    latency_penalty_per_s: float


class ShadowScoringPolicy(RandomizedPolicy):
    """A randomized policy that also predicts the next page's clicks with and without a re-fresh.

    Only the next page is scored. Current scores overestimate later pages, because they ignore the
    repeated categories, clicks and re-freshes that precede those pages.
    """

    def __init__(self, encoder: ControllerEncoder, seed: int, ranker: Ranker) -> None:
        super().__init__(encoder, seed)
        self._ranker = ranker
        self._position_weights = np.ones(encoder.page_size, np.float32)
        self._predicted_clicks: list[Floats] = []
        self._network_classes: list[Ints] = []

    def decide(self, decision_context: Moment) -> Choice:
        remaining_request = decision_context.remaining()
        phone = decision_context.phone
        cached_request = remaining_request.with_candidates(
            remaining_request.candidates[:, : phone.cache.shape[1]]
        )
        cached_scores = score_candidates(self._ranker, cached_request)
        refreshed_scores = score_candidates(self._ranker, decision_context.request())
        device_scores = merge_device_scores(decision_context, cached_scores)
        feeds = (
            (cached_scores, compute_cached_order(phone, device_scores)),
            (refreshed_scores, compute_refreshed_order(refreshed_scores)),
        )
        page_clicks = [
            compute_expected_page_clicks(sigmoid(scores), order, self._position_weights, 1)
            for scores, order in feeds
        ]
        self._predicted_clicks.append(np.hstack(page_clicks))
        self._network_classes.append(decision_context.network)
        return super().decide(decision_context)

    def compute_refresh_values(
        self, decisions: LoggedDecisions, log: Log, mean_latency_s: Floats
    ) -> ShadowScoredDecisions:
        """Return `decisions` with the value of a re-fresh at each, less its latency cost.

        The cost is estimated from how many more users in `log` left after a re-fresh.
        `mean_latency_s` is the mean latency of each network class.
        """
        cached_clicks, refreshed_clicks = np.concatenate(self._predicted_clicks).T
        is_refresh = decisions.mechanism == Mechanism.REFRESH
        has_next_page = decisions.has_next_page
        excess_abandonment = max(
            has_next_page[~is_refresh].mean() - has_next_page[is_refresh].mean(), 0
        )
        decisions_per_session = len(decisions) / len(log)
        lost_page_count = 1 + decisions_per_session  # The pages lost when a user leaves.
        refresh_value = refreshed_clicks - cached_clicks * (
            1 + excess_abandonment * lost_page_count
        )

        # The slope of abandonment on latency comes from a linear regression over all decisions.
        latency_s = np.where(is_refresh, mean_latency_s[np.concatenate(self._network_classes)], 0)
        abandonment_per_s = -np.cov(latency_s, has_next_page)[0, 1] / max(latency_s.var(), 1e-12)
        penalty_per_s = float(max(abandonment_per_s, 0) * lost_page_count * cached_clicks.mean())
        return ShadowScoredDecisions(
            decisions, refresh_value.astype(np.float32), decisions_per_session, penalty_per_s
        )
