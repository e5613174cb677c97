"""The expected clicks in the rest of a session, given an item order and click probabilities."""

import numpy as np

from sim.arrays import NO_ITEM, Floats, Ints
from sim.observations import Phone, Request
from sim.protocols import Moment, Ranker


def sigmoid(log_odds: Floats) -> Floats:
    """Convert `log_odds` to probabilities. The tanh form does not overflow."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def score_candidates(ranker: Ranker, request: Request) -> Floats:
    """Return the scores of `ranker`, with −∞ for padding, which sorts last with probability 0."""
    return np.where(request.candidates == NO_ITEM, -np.inf, ranker.score(request))


def compute_refreshed_order(scores: Floats) -> Ints:
    """Return the indices of the unseen candidates in descending order of `scores`."""
    return np.argsort(-scores, axis=1, kind="stable")


def merge_device_scores(decision_context: Moment, default_scores: Floats) -> Floats:
    """Return scores for the feed's unseen items, using the device's scores for cached items.

    `default_scores` applies to the items of later refills, which the device has not received.
    """
    cache = decision_context.phone.cache
    scores = default_scores.copy()
    slot_count = min(scores.shape[1], cache.shape[1])
    is_cached = cache[:, :slot_count] != NO_ITEM
    scores[:, :slot_count][is_cached] = decision_context.device_scores[:, :slot_count][is_cached]
    return scores


def compute_cached_order(phone: Phone, scores: Floats) -> Ints:
    """Return the order without a re-fresh: by `scores` within the cache, then in each refill."""
    cached_count = np.count_nonzero(phone.cache != NO_ITEM, axis=1)[:, None]
    refill_index = (np.arange(scores.shape[1]) - cached_count) // phone.cache.shape[1]
    return np.lexsort((-scores, refill_index), axis=1)


def compute_expected_page_clicks(
    click_probabilities: Floats, order: Ints, position_weights: Floats, page_count: int
) -> Floats:
    """Return the expected clicks on each of the next `page_count` pages, as [B, page_count].

    Items appear in `order`, and `position_weights` scales each position's click probability.
    """
    page_size = len(position_weights)
    slot_count = page_count * page_size
    order = order[:, :slot_count]
    slot_probabilities = np.zeros((len(order), slot_count), np.float32)
    slot_probabilities[:, : order.shape[1]] = np.take_along_axis(click_probabilities, order, axis=1)
    return slot_probabilities.reshape(len(order), page_count, page_size) @ position_weights
