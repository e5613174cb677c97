"""Scores for the oracle policy. They use the latent click model, which no real system can read."""

import numpy as np

from cloud.heuristics import OracleRanker
from controller.valuation import (
    compute_cached_order,
    compute_expected_page_clicks,
    compute_refreshed_order,
    merge_device_scores,
    score_candidates,
    sigmoid,
)
from sim.arrays import Floats
from sim.protocols import Moment, Ranker
from sim.world import World


class OracleScorer:
    """A mechanism scorer with access to the ranking that `ranker` would return for a re-fresh.

    It also knows the true click probabilities under each session's current intent.
    """

    def __init__(self, world: World, ranker: Ranker) -> None:
        scenario = world.scenario
        behaviour = scenario.behaviour
        self._oracle_ranker = OracleRanker(world)
        self._ranker = ranker
        positions = np.arange(scenario.serving.page_size)
        self._position_weights = (1 - behaviour.position_decay) ** positions
        continuation_rate = 1 - (behaviour.leave_after_click + behaviour.leave_after_no_click) / 2
        self._page_survival = continuation_rate ** np.arange(scenario.page_count)
        self.decisions_per_session = max(float(self._page_survival[1:].sum()), 1.0)

    def score_mechanisms(self, decision_context: Moment) -> Floats:
        """Return the expected clicks in the rest of the session by mechanism, as [B, 3]."""
        remaining_request = decision_context.remaining()
        refresh_request = decision_context.request()
        phone = decision_context.phone
        device_scores = merge_device_scores(
            decision_context, score_candidates(self._ranker, remaining_request)
        )
        # The cloud's order applies to the next page only, and the device re-ranks the later ones.
        cloud_first_scores = device_scores.copy()
        cloud_first_scores[:, : len(self._position_weights)] = np.inf
        cached_probabilities = sigmoid(score_candidates(self._oracle_ranker, remaining_request))
        refreshed_probabilities = sigmoid(score_candidates(self._oracle_ranker, refresh_request))
        refreshed_order = compute_refreshed_order(score_candidates(self._ranker, refresh_request))
        feeds = [
            (cached_probabilities, compute_cached_order(phone, cloud_first_scores)),
            (cached_probabilities, compute_cached_order(phone, device_scores)),
            (refreshed_probabilities, refreshed_order),
        ]
        page_count = len(self._page_survival)
        page_clicks = [
            compute_expected_page_clicks(probabilities, order, self._position_weights, page_count)
            for probabilities, order in feeds
        ]
        return np.stack(page_clicks, axis=1) @ self._page_survival
