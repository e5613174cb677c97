"""The scenes of a fitted world: those of the log, and new ones that reuse their parameters."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scenarios.errors import InputError
from scenarios.schema import Scenario
from scenarios.world import ListedScene
from sim.arrays import NO_ITEM, Floats, Ints
from sim.fitted.storage import FittedWorldData, LatentEffects
from sim.randomness import KeyedRng
from sim.scenes import SceneCalendar

_NO_SOURCE_SCENE = -1


class ItemPools(NamedTuple):
    """Each scene's items, and the statistics that reproduce their exposure in the log.

    Attributes:
        items: [scenes, largest pool] by descending impressions, padded with NO_ITEM.
        logged_inclusion_rate: [scenes, largest pool] the fraction of the log's feeds that are known
            to have included each item.
        inclusion_rate: [scenes, largest pool] the fraction of simulated feeds that include each
            item: `logged_inclusion_rate`, raised to a minimum that is equal for a scene's items.
        rank_score: [scenes, largest pool] the item-specific part of the logging ranker's score.
        category_shares: [scenes, categories] each category's share of the impressions.
        rank_noise_std: The standard deviation of the rest of the logging ranker's score.
    """

    items: Ints
    logged_inclusion_rate: Floats
    inclusion_rate: Floats
    rank_score: Floats
    category_shares: Floats
    rank_noise_std: float


class _ScenePool(NamedTuple):
    """One scene's items by descending impressions. Each field has one entry per item."""

    items: Ints
    impression_counts: Ints
    logged_inclusion_rate: Floats
    rank_score: Floats


def build_item_pools(
    scenario: Scenario, calendar: SceneCalendar, data: FittedWorldData
) -> ItemPools:
    """Return the item pools of the scenes in `calendar`.

    Raises:
        InputError: A scene lists an item id that `data` does not have.
    """
    scene_pools = _list_scene_pools(scenario, calendar, data)
    rank_correlation = data.manifest.steadiness
    category_count = len(data.manifest.categories)
    shape = (len(scene_pools), max((len(pool.items) for pool in scene_pools), default=1))
    item_pools = ItemPools(
        items=np.full(shape, NO_ITEM, np.int32),
        logged_inclusion_rate=np.zeros(shape, np.float32),
        inclusion_rate=np.zeros(shape, np.float32),
        rank_score=np.zeros(shape, np.float32),
        category_shares=np.zeros((len(scene_pools), category_count)),
        rank_noise_std=(1 - rank_correlation**2) ** 0.5,
    )
    for scene, pool in enumerate(scene_pools):
        pool_size = len(pool.items)
        item_pools.items[scene, :pool_size] = pool.items
        item_pools.logged_inclusion_rate[scene, :pool_size] = pool.logged_inclusion_rate
        item_pools.inclusion_rate[scene, :pool_size] = _apply_minimum_inclusion_rate(
            pool.logged_inclusion_rate, scenario.candidate_count
        )
        item_pools.rank_score[scene, :pool_size] = rank_correlation * pool.rank_score
        impression_shares = pool.impression_counts / pool.impression_counts.sum()
        item_pools.category_shares[scene] = np.bincount(
            data.observed.category[pool.items], impression_shares, category_count
        )
    return item_pools


def map_effects_to_calendar(
    effects: LatentEffects, scenario: Scenario, calendar: SceneCalendar, data: FittedWorldData
) -> LatentEffects:
    """Return `effects` with one row of scene effects for each scene in `calendar`.

    A new scene gets the median bias of the logged scenes, and the preferences of a random one.
    """
    scenes = _get_listed_scenes(scenario, calendar)
    source_indices = _find_source_scene_indices(scenes, data)
    logged_indices = np.flatnonzero(np.diff(data.observed.stock_starts))
    rng = KeyedRng.from_seed(scenario.seed, "theme", calendar.theme_rng_key)
    random_indices = logged_indices[rng.sample_integers(len(logged_indices))]
    is_new = ~np.isin(source_indices, logged_indices)
    source_indices = np.where(is_new, random_indices, source_indices)
    median_bias = np.median(effects.scene[logged_indices])
    fitted_bias = np.where(is_new, median_bias, effects.scene[source_indices])
    listed_bias = [scene.bias or 0 for scene in scenes]
    return effects._replace(
        scene=(fitted_bias + listed_bias).astype(np.float32),
        scene_factors=effects.scene_factors[source_indices],
        scene_category=effects.scene_category[source_indices],
        scene_order=effects.scene_order[source_indices],
    )


def _list_scene_pools(
    scenario: Scenario, calendar: SceneCalendar, data: FittedWorldData
) -> list[_ScenePool]:
    """Return each scene's pool, truncated to the scenario's `pool_size`.

    A scene that lists its items, or has none in the log, uses the impressions of the whole log.
    """
    observed = data.observed
    item_ids = pd.Index(data.items["item"])
    logged_scene_count = np.count_nonzero(np.diff(observed.stock_starts))
    mean_feed_depth = observed.stock_held.sum() / logged_scene_count
    scenes = _get_listed_scenes(scenario, calendar)
    pools = []
    for scene, source_index in zip(scenes, _find_source_scene_indices(scenes, data), strict=True):
        entries = slice(0)
        if source_index != _NO_SOURCE_SCENE:
            entries = slice(*observed.stock_starts[[source_index, source_index + 1]])
        pool = _ScenePool(
            observed.stock[entries],
            observed.stock_shown[entries],
            observed.stock_held[entries],
            observed.stock_rank[entries],
        )
        if scene.items or not pool.items.size:
            items = (
                _find_item_indices(scene, item_ids)
                if scene.items
                else np.flatnonzero(observed.shown)
            )
            items = items[np.argsort(-observed.shown[items], kind="stable")]
            impression_counts = np.maximum(observed.shown[items], 1)
            inclusion_rate = mean_feed_depth * impression_counts / impression_counts.sum()
            pool = _ScenePool(items, impression_counts, inclusion_rate, np.zeros(len(items)))
        pools.append(_ScenePool._make(column[: scenario.pool_size] for column in pool))
    return pools


def _apply_minimum_inclusion_rate(logged_rates: Floats, candidate_count: int) -> Floats:
    """Raise `logged_rates` to the common minimum at which they sum to the feed's length.

    Scaling all rates up instead would give every arm the benefit of the logging ranker's choices.
    """
    item_count = len(logged_rates)
    sorted_rates = np.sort(logged_rates).astype(float)
    # This is the sum of the rates with each of them in turn as the minimum.
    rate_sums = sorted_rates * np.arange(item_count) + sorted_rates[::-1].cumsum()[::-1]
    feed_length = min(candidate_count, item_count)
    max_rate = max(feed_length / item_count, sorted_rates[-1])
    min_rate = np.interp(
        feed_length, [*rate_sums, max_rate * item_count], [*sorted_rates, max_rate]
    )
    return logged_rates.clip(min_rate)


def _get_listed_scenes(scenario: Scenario, calendar: SceneCalendar) -> list[ListedScene]:
    """Return the settings of each scene, in the order of `calendar`."""
    scene_by_name = {scene.name: scene for scene in scenario.scenes.calendar}
    return [scene_by_name[name] for name in calendar.name]


def _find_source_scene_indices(scenes: list[ListedScene], data: FittedWorldData) -> Ints:
    """Return the index in `data` of each scene or of its `like`, or else `_NO_SOURCE_SCENE`."""
    index_by_name = {name: index for index, name in enumerate(data.manifest.scenes)}
    return np.array(
        [index_by_name.get(scene.like or scene.name, _NO_SOURCE_SCENE) for scene in scenes], int
    )


def _find_item_indices(scene: ListedScene, item_ids: pd.Index) -> Ints:
    item_indices = item_ids.get_indexer(pd.Index(scene.items))
    if item_indices.min() < 0:
        raise InputError(
            f"scenes.calendar: '{scene.name}' lists the item "
            f"'{scene.items[item_indices.argmin()]}', which is not in the fitted world. To add new "
            "items, list them in the calendar that you give to `calibrate`."
        )
    return np.unique(item_indices)
