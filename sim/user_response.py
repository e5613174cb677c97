"""Sample users' responses to a page from its probabilities, in the same way in every world."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from scenarios.world import BehaviourSettings
from sim.arrays import NO_ITEM, Bools, Floats, compile_kernel
from sim.behaviour import EngagementTotals, Page, Responses, SessionKeys
from sim.randomness import fold_in, to_uniform

_IMPRESSION_TIME_S = 1.5
_MEAN_DWELL_S = 8.0  # for a clicked item that does not match the intent
_SHIFT_STREAM, _INTENT_STREAM, _CLICK_STREAM, _ORDER_STREAM, _DWELL_STREAM, _LEAVE_STREAM = range(6)


class BehaviourParameters(NamedTuple):
    """The scenario's `behaviour` settings, in a form that numba can read."""

    appeal: float
    taste: float
    scene_taste: float
    intent: float
    intent_shift: float
    fatigue: float
    position_decay: float
    order_rate: float
    leave_after_click: float
    leave_after_no_click: float

    @classmethod
    def from_settings(cls, settings: BehaviourSettings) -> BehaviourParameters:
        return cls(*(float(getattr(settings, name)) for name in cls._fields))


class ResponseProbabilities(NamedTuple):
    """A click model's output for a page. Each field has shape [sessions, items on the page]."""

    click_probability: Floats  # given that the item is seen
    intent_match: Floats  # from 0 to 1
    order_probability: Floats  # given a click


@register_jitable
def sample_intent(rng_state: Any, page_index: int, shift_probability: float) -> Any:
    """Return the uniform draw that selects a session's intent on the page `page_index`.

    The draw is keyed by the latest page on which the intent shifted.
    """
    shift_rng_state = fold_in(rng_state, _SHIFT_STREAM)
    shift_page = page_index
    while shift_page > 0 and to_uniform(fold_in(shift_rng_state, shift_page)) >= shift_probability:
        shift_page -= 1
    return to_uniform(fold_in(fold_in(rng_state, _INTENT_STREAM), shift_page))


@compile_kernel
def sample_responses(
    behaviour: BehaviourParameters,
    session_keys: SessionKeys,
    page: Page,
    probabilities: ResponseProbabilities,
    responses: Responses,
    totals: EngagementTotals,
) -> Bools:
    """Add sampled clicks, orders and dwell to `responses` and `totals`, and return who stays.

    There is one uniform draw per click, and not per item: the next click occurs when the
    probability of no click since the last one falls below the draw. Clicks are still independent
    Bernoulli trials, but arms that show different items mostly agree on whether a page is clicked.
    """
    rng_state = session_keys.rng_state
    page_index, row_indices, feeds, start, _stop = page
    click_probability, intent_match, order_probability = probabilities
    clicked, ordered, dwell_s = responses
    expected_clicks, expected_orders, _, _, clicks, orders, clock_s = totals
    continues_session = np.empty(len(row_indices), np.bool_)
    for index, row_index in enumerate(row_indices):
        attention = no_click_probability = 1.0
        page_clicks = page_orders = duration_s = 0.0
        leave_probability = behaviour.leave_after_no_click
        click_rng_state = fold_in(fold_in(rng_state[row_index], _CLICK_STREAM), page_index)
        for position in range(click_probability.shape[1]):
            slot = start + position
            item = feeds[row_index, slot]
            if item == NO_ITEM:
                break
            probability = attention * click_probability[index, position]
            attention *= 1 - behaviour.position_decay
            page_clicks += probability
            page_orders += probability * min(order_probability[index, position], 1.0)
            duration_s += _IMPRESSION_TIME_S
            no_click_probability *= 1 - probability
            if no_click_probability < to_uniform(click_rng_state):
                click_rng_state = fold_in(click_rng_state, 0)
                no_click_probability = 1.0
                order_draw = to_uniform(fold_in(fold_in(rng_state[row_index], _ORDER_STREAM), item))
                dwell_draw = to_uniform(fold_in(fold_in(rng_state[row_index], _DWELL_STREAM), item))
                mean_dwell_s = _MEAN_DWELL_S * (1 + intent_match[index, position])
                clicked[row_index, slot] = True
                ordered[row_index, slot] = order_draw < order_probability[index, position]
                dwell_s[row_index, slot] = mean_dwell_s * (1 - math.log(dwell_draw)) / 2
                clicks[row_index] += 1
                orders[row_index] += ordered[row_index, slot]
                duration_s += dwell_s[row_index, slot]
                leave_probability = behaviour.leave_after_click
        expected_clicks[row_index] += page_clicks
        expected_orders[row_index] += page_orders
        clock_s[row_index] += duration_s
        leave_draw = to_uniform(fold_in(fold_in(rng_state[row_index], _LEAVE_STREAM), page_index))
        continues_session[index] = leave_draw >= leave_probability
    return continues_session
