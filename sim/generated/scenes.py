"""Generate each scene's item pool, and the hidden preferences of users in that scene."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from scenarios.schema import Scenario
from sim.arrays import Floats, Ints
from sim.generated.items import COMMON_ATTRIBUTE_WEIGHTS, ItemParameters
from sim.items import THEME_ATTRIBUTES, compute_popularity
from sim.randomness import KeyedRng
from sim.scenes import SceneCalendar, sample_themes

_BIAS_STD = 0.4
_BIAS_CORRECTION_STEPS = 3
# Together, all users' retrievals reach about this many feed lengths down a pool's best sellers.
_RETRIEVAL_DEPTH_IN_FEEDS = 4


@dataclass(frozen=True)
class SceneParameters:
    """The parameters of all scenes in a generated world. Only `pool` is observable."""

    pool: Ints  # [scenes, pool size]
    attribute_weights: Floats  # [scenes, THEME_ATTRIBUTES], about unit length
    bias: Floats  # [scenes], log-odds


def generate_scenes(
    scenario: Scenario, calendar: SceneCalendar, items: ItemParameters
) -> SceneParameters:
    """Sample the pool, attribute weights and bias of each scene in `calendar`."""
    attribute_count = len(THEME_ATTRIBUTES)
    rng = KeyedRng.from_seed(scenario.seed, "theme")
    theme_rng = rng.derive(calendar.theme_rng_key)
    themes = sample_themes(scenario.seed, calendar)
    pool = _sample_pools(rng.derive(calendar.rng_key, "pool"), themes, items, scenario.pool_size)

    # A scene's theme predicts its attribute weights only through a fixed random rotation.
    rotation_rng = rng.derive("rotation").split(attribute_count).split(attribute_count)
    rotation = np.linalg.qr(rotation_rng.sample_normal()).Q
    noise_rng = theme_rng.derive("unrelated").split(attribute_count)
    noise = noise_rng.sample_normal() / np.sqrt(attribute_count)
    relatedness = scenario.scenes.relatedness
    weights = relatedness * themes @ rotation + np.sqrt(1 - relatedness**2) * noise

    bias = _BIAS_STD * theme_rng.derive("bias").sample_normal()
    listed_bias_by_name = {scene.name: scene.bias for scene in scenario.scenes.calendar}
    for index, name in enumerate(calendar.name):
        if (listed_bias := listed_bias_by_name.get(name)) is not None:
            bias[index] = _adjust_bias(scenario, items, pool[index], weights[index], listed_bias)
    return SceneParameters(pool, weights, bias)


def _sample_pools(rng: KeyedRng, themes: Floats, items: ItemParameters, pool_size: int) -> Ints:
    """Sample each scene's items by the Gumbel top-k trick, favouring those that fit its theme."""
    pool = np.empty((len(themes), pool_size), np.int32)
    scaled_attributes = 1.5 * items.attributes[:, : len(THEME_ATTRIBUTES)]
    for index, rng_state in enumerate(rng.state):
        logits = scaled_attributes @ themes[index]
        sort_keys = np.log(KeyedRng(rng_state).split(len(logits)).sample_exponential()) - logits
        pool[index] = np.sort(np.argpartition(sort_keys, pool_size - 1)[:pool_size])
    return pool


def _adjust_bias(
    scenario: Scenario, items: ItemParameters, pool: Ints, weights: Floats, listed_bias: float
) -> float:
    """Return the bias at which a scene has the CTR that `listed_bias` gives an average scene.

    A listed bias represents a measured CTR, which the random `pool` and `weights` must not move.
    """
    estimate_log_odds = partial(_estimate_click_log_odds, scenario, items)
    target_log_odds = estimate_log_odds(slice(None), np.zeros(len(weights)), listed_bias)
    bias = listed_bias
    for _ in range(_BIAS_CORRECTION_STEPS):
        bias += target_log_odds - estimate_log_odds(pool, weights, bias)
    return bias


def _estimate_click_log_odds(
    scenario: Scenario, items: ItemParameters, pool: Ints | slice, weights: Floats, bias: float
) -> float:
    """Approximate the log-odds of a click in a scene that ranks its `pool` by popularity."""
    behaviour = scenario.behaviour
    attributes = items.attributes[pool]
    total_weights = COMMON_ATTRIBUTE_WEIGHTS + behaviour.scene_taste * weights
    attribute_effect = attributes[:, : len(THEME_ATTRIBUTES)] @ total_weights
    base_log_odds = np.log(behaviour.base_click_rate / (1 - behaviour.base_click_rate))
    log_odds = base_log_odds + bias + attribute_effect + behaviour.appeal * items.bias[pool]

    rank_fraction = np.argsort(np.argsort(-compute_popularity(attributes))) / len(attributes)
    stay_probability = 1 - (behaviour.leave_after_click + behaviour.leave_after_no_click) / 2
    retrieved_fraction = min(
        _RETRIEVAL_DEPTH_IN_FEEDS * scenario.candidate_count / scenario.pool_size, 1
    )
    page_indices = rank_fraction / retrieved_fraction * scenario.page_count
    exposure = max(stay_probability, 0.01) ** page_indices
    expected_clicks = exposure @ (1 / (1 + np.exp(-log_odds)))
    expected_non_clicks = exposure @ (1 / (1 + np.exp(log_odds)))
    return float(np.log(expected_clicks / expected_non_clicks))
