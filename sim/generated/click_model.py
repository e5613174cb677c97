"""The hidden click model of a generated world. docs/world.md describes its terms."""

import math
from typing import NamedTuple

import numpy as np

from scenarios.world import BehaviourSettings
from sim.arrays import Bools, Floats, compile_kernel
from sim.behaviour import Behaviour, EngagementTotals, Page, Responses, SessionKeys
from sim.generated.items import COMMON_ATTRIBUTE_WEIGHTS, ItemParameters
from sim.generated.scenes import SceneParameters
from sim.items import LATENT_DIMENSION, PRICE_INDEX, THEME_ATTRIBUTES
from sim.user_response import (
    BehaviourParameters,
    ResponseProbabilities,
    sample_intent,
    sample_responses,
)
from sim.users import Population

_CLICK_PROPENSITY_WEIGHT = 0.4
_EXCESS_PRICE_PENALTY = 0.3  # log-odds per standard deviation above the user's price threshold
_THEME_ATTRIBUTE_COUNT = len(THEME_ATTRIBUTES)


class PreferenceParameters(NamedTuple):
    """The scene and user parameters of the click model, in a form that numba can read."""

    pool: np.ndarray  # [scenes, pool size]
    attribute_weights: Floats  # [scenes, THEME_ATTRIBUTES]
    scene_bias: Floats  # [scenes]
    user_embedding: Floats  # [users, LATENT_DIMENSION]
    price_threshold: Floats  # [users]
    click_propensity: Floats  # [users]


class GeneratedClickModel(Behaviour):
    """A logistic click model over the hidden parameters of generated items, scenes and users."""

    def __init__(
        self,
        settings: BehaviourSettings,
        items: ItemParameters,
        scenes: SceneParameters,
        users: Population,
    ) -> None:
        base_log_odds = math.log(settings.base_click_rate / (1 - settings.base_click_rate))
        scene_weights = settings.scene_taste * scenes.attribute_weights
        self._behaviour = BehaviourParameters.from_settings(settings)
        self._items = items
        self._preferences = PreferenceParameters(
            pool=scenes.pool,
            attribute_weights=COMMON_ATTRIBUTE_WEIGHTS + scene_weights,
            scene_bias=base_log_odds + scenes.bias,
            user_embedding=users.embedding,
            price_threshold=users.price_threshold,
            click_propensity=users.click_propensity,
        )

    def predict_click_probabilities(self, session_keys: SessionKeys, page: Page) -> Floats:
        return self._predict_responses(session_keys, page).click_probability

    def simulate_page_view(
        self, session_keys: SessionKeys, page: Page, responses: Responses, totals: EngagementTotals
    ) -> Bools:
        probabilities = self._predict_responses(session_keys, page)
        return sample_responses(
            self._behaviour, session_keys, page, probabilities, responses, totals
        )

    def _predict_responses(self, session_keys: SessionKeys, page: Page) -> ResponseProbabilities:
        return _compute_response_probabilities(
            self._behaviour, self._items, self._preferences, session_keys, page
        )


@compile_kernel
def _compute_response_probabilities(
    behaviour: BehaviourParameters,
    items: ItemParameters,
    preferences: PreferenceParameters,
    session_keys: SessionKeys,
    page: Page,
) -> ResponseProbabilities:
    item_category, attributes, item_bias, item_embedding, category_embedding = items
    pool, attribute_weights, scene_bias, user_embedding, price_threshold, propensity = preferences
    user_indices, scenes, rng_state = session_keys
    page_index, row_indices, feeds, start, stop = page
    log_odds = np.empty((len(row_indices), stop - start))
    intent_match = np.empty((len(row_indices), stop - start))
    seen_counts = np.empty(len(category_embedding), np.int32)
    for index, row in enumerate(row_indices):
        # Unsigned indices let numba skip its check for negative indices.
        user = np.uint32(user_indices[row])
        scene = np.uint32(scenes[row])
        # The intent is the category of a random item in the scene's pool.
        intent_draw = sample_intent(rng_state[row], page_index, behaviour.intent_shift)
        intent = np.uint32(item_category[pool[scene, int(intent_draw * pool.shape[1])]])

        seen_counts[:] = 0
        for slot in range(start):
            seen_counts[np.uint32(item_category[np.uint32(feeds[row, slot])])] += 1
        for slot in range(stop - start):
            item = np.uint32(feeds[row, start + slot])
            preference = intent_similarity = attribute_effect = 0.0
            for axis in range(LATENT_DIMENSION):
                preference += user_embedding[user, axis] * item_embedding[item, axis]
                intent_similarity += category_embedding[intent, axis] * item_embedding[item, axis]
            for column in range(_THEME_ATTRIBUTE_COUNT):
                attribute_effect += attribute_weights[scene, column] * attributes[item, column]
            intent_match[index, slot] = max(intent_similarity, 0.0) ** 2
            excess_price = max(attributes[item, PRICE_INDEX] - price_threshold[user], 0.0)
            log_odds[index, slot] = (
                scene_bias[scene]
                + attribute_effect
                + _CLICK_PROPENSITY_WEIGHT * propensity[user]
                + behaviour.appeal * item_bias[item]
                + behaviour.taste * preference
                + behaviour.intent * intent_match[index, slot]
                - _EXCESS_PRICE_PENALTY * excess_price
                - behaviour.fatigue * seen_counts[np.uint32(item_category[item])]
            )
    order_probability = behaviour.order_rate * (1 + intent_match)
    return ResponseProbabilities(1 / (1 + np.exp(-log_odds)), intent_match, order_probability)
