"""The hidden click model of a fitted world. docs/calibration.md describes its terms."""

from typing import NamedTuple

import numpy as np

from scenarios.world import BehaviourSettings
from sim.arrays import NO_ITEM, Bools, Floats, Ints, compile_kernel
from sim.behaviour import Behaviour, EngagementTotals, Page, Responses, SessionKeys
from sim.fitted.storage import FittedWorldData, LatentEffects
from sim.user_response import (
    BehaviourParameters,
    ResponseProbabilities,
    sample_intent,
    sample_responses,
)


class LatentParameters(NamedTuple):
    """The parameters of a fitted world's click model, in a form that numba can read."""

    behaviour: BehaviourParameters
    effects: LatentEffects
    category: Ints  # [items]
    category_shares: Floats  # [scenes, categories], the distribution of a session's intent
    is_low_support: Bools  # [items], whether the log has few impressions of the item


def apply_behaviour_settings(
    settings: BehaviourSettings, data: FittedWorldData
) -> tuple[BehaviourParameters, LatentEffects]:
    """Combine the one posterior sample in `data` with the scenario's `settings`.

    A setting that still has its fitted value is replaced by the sample's value. A setting that the
    user has changed is treated as exact, and rescales the corresponding effects.
    """
    ((sample_index, effects),) = data.posterior_samples.items()
    fitted_values = data.manifest.fitted
    scenario_values = BehaviourParameters.from_settings(settings)._asdict()
    sampled_values = {
        name: value
        for name, value in data.manifest.drawn[sample_index].items()
        if scenario_values[name] == fitted_values[name]
    }

    def compute_scale(name: str) -> float:
        return float(scenario_values[name] / fitted_values[name]) if fitted_values[name] else 1.0

    # `order_rate` becomes a multiplier on the fitted order probabilities, which are all 1 if the
    # log had no orders.
    behaviour = BehaviourParameters(**scenario_values | sampled_values)._replace(
        order_rate=settings.order_rate / (fitted_values["order_rate"] or 1)
    )
    mean_item_effect = np.average(effects.item, weights=data.observed.shown).astype(np.float32)
    return behaviour, effects._replace(
        item=mean_item_effect + compute_scale("appeal") * (effects.item - mean_item_effect),
        user_factors=compute_scale("taste") * effects.user_factors,
        user_category=compute_scale("taste") * effects.user_category,
        scene_factors=compute_scale("scene_taste") * effects.scene_factors,
        scene_category=compute_scale("scene_taste") * effects.scene_category,
    )


class FittedClickModel(Behaviour):
    """A logistic click model with fitted item, user and scene effects.

    `source_user_indices` maps each row of the population to a user of the real log.
    """

    def __init__(self, parameters: LatentParameters, source_user_indices: Ints) -> None:
        self._parameters = parameters
        self._source_user_indices = source_user_indices

    def predict_click_probabilities(self, session_keys: SessionKeys, page: Page) -> Floats:
        return self._predict_responses(session_keys, page).click_probability

    def simulate_page_view(
        self, session_keys: SessionKeys, page: Page, responses: Responses, totals: EngagementTotals
    ) -> Bools:
        behaviour = self._parameters.behaviour
        is_low_support = self._parameters.is_low_support
        probabilities = self._predict_responses(session_keys, page)
        _count_low_support_impressions(
            is_low_support, behaviour, page, probabilities.click_probability, totals
        )
        return sample_responses(behaviour, session_keys, page, probabilities, responses, totals)

    def _predict_responses(self, session_keys: SessionKeys, page: Page) -> ResponseProbabilities:
        return _compute_response_probabilities(
            self._parameters, self._source_user_indices, session_keys, page
        )


@compile_kernel
def _compute_response_probabilities(
    parameters: LatentParameters, source_user_indices: Ints, session_keys: SessionKeys, page: Page
) -> ResponseProbabilities:
    behaviour, effects, item_category, category_shares, _ = parameters
    item_bias, item_factors, user_bias, user_factors, user_category = effects[:5]
    scene_bias, scene_factors, scene_category, item_order, user_order, scene_order = effects[5:]
    user_indices, scenes, rng_state = session_keys
    page_index, row_indices, feeds, start, stop = page
    shape = (len(row_indices), stop - start)
    click_log_odds = np.empty(shape)
    order_log_odds = np.empty(shape)
    intent_match = np.empty(shape)
    seen_counts = np.empty(category_shares.shape[1], np.int32)
    for index, row in enumerate(row_indices):
        user = source_user_indices[user_indices[row]]
        scene = scenes[row]
        # Sample the intent's category from the scene's shares, by inverting their CDF.
        intent_category_index = 0
        intent_draw = sample_intent(rng_state[row], page_index, behaviour.intent_shift)
        remaining_mass = intent_draw - category_shares[scene, 0]
        while remaining_mass > 0 and intent_category_index + 1 < len(seen_counts):
            intent_category_index += 1
            remaining_mass -= category_shares[scene, intent_category_index]

        seen_counts[:] = 0
        for slot in range(start):
            seen_counts[item_category[feeds[row, slot]]] += 1
        for slot in range(stop - start):
            item = feeds[row, start + slot]
            category = item_category[item]
            preference = 0.0
            for axis in range(item_factors.shape[1]):
                context_factor = user_factors[user, axis] + scene_factors[scene, axis]
                preference += context_factor * item_factors[item, axis]
            intent_match[index, slot] = category == intent_category_index
            click_log_odds[index, slot] = (
                (item_bias[item] + user_bias[user] + scene_bias[scene])
                + (preference + user_category[user, category] + scene_category[scene, category])
                + behaviour.intent * (intent_match[index, slot] - category_shares[scene, category])
                - behaviour.fatigue * seen_counts[category]
            )
            order_log_odds[index, slot] = item_order[item] + user_order[user] + scene_order[scene]
    order_probability = behaviour.order_rate / (1 + np.exp(-order_log_odds))
    return ResponseProbabilities(1 / (1 + np.exp(-click_log_odds)), intent_match, order_probability)


@compile_kernel
def _count_low_support_impressions(
    is_low_support: Bools,
    behaviour: BehaviourParameters,
    page: Page,
    click_probability: Floats,
    totals: EngagementTotals,
) -> None:
    """Add the impressions and expected clicks of the page's low-support items to `totals`."""
    feeds = page.feeds
    expected_clicks = totals.thin_clicks
    impression_counts = totals.thin_impressions
    for index, row in enumerate(page.row_indices):
        attention = 1.0
        for slot in range(click_probability.shape[1]):
            item = feeds[row, page.start + slot]
            if item != NO_ITEM and is_low_support[item]:
                expected_clicks[row] += attention * click_probability[index, slot]
                impression_counts[row] += 1
            attention *= 1 - behaviour.position_decay
