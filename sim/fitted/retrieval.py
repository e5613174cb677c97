"""The retriever and the ranker that together reproduce the item exposure of a fitted log."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from scenarios.schema import Scenario
from sim.arrays import NO_ITEM, Floats, Ints, RngStates, compile_kernel, make_contiguous
from sim.category_affinity import CategoryAffinity
from sim.fitted.scenes import ItemPools
from sim.observations import Catalog, Query, Request
from sim.protocols import Ranker, Retriever
from sim.randomness import KeyedRng, fold_in, to_uniform

# The priority that a category loses when its candidate count grows by a factor of e. This is the
# slope in the top 6% of a normal distribution.
_LOG_COUNT_PENALTY = 0.6
# Steps of this size give a low-discrepancy sequence, which spreads a category's draws evenly.
_GOLDEN_RATIO_STEP = (5**0.5 - 1) / 2
# `LoggedRanker` scores the prioritized candidates at or above this value, and the others below it.
_PRIORITIZED_MIN_SCORE = -3.5


class _CategoryIndex(NamedTuple):
    """Each open scene's pool, grouped by category, and by descending impressions within one."""

    items: Ints  # [scenes, largest pool]
    cumulative_probability: Floats  # [scenes, largest pool], the CDF of a draw within a category
    category_starts: Ints  # [scenes, categories + 1], offsets into a row of `items`
    expected_counts: Floats  # [scenes, categories], candidates in a feed at zero affinity


class _QueryBatch(NamedTuple):
    scenes: Ints  # [B]
    affinity: Floats  # [B, categories]
    seen_items: Ints  # [B, H]
    rng_state: RngStates  # [B]


class LogFrequencyRetriever(Retriever):
    """Samples each item at its `ItemPools.inclusion_rate` in the scene.

    Category affinity shifts the categories' candidate counts, as it does in a generated world. The
    draws are fixed for a session, so without a new click a re-fresh retrieves the same items as a
    cache refill.
    """

    def __init__(self, catalog: Catalog, item_pools: ItemPools, scenario: Scenario) -> None:
        self._catalog = catalog
        self._item_pools = item_pools
        self._scenario = scenario
        self._compute_affinity = CategoryAffinity(catalog, scenario.retrieval, scenario.seed)
        self._rng = KeyedRng.from_seed(scenario.seed, "candidates")
        self._index = _CategoryIndex(
            items=np.zeros(item_pools.items.shape, np.int32),
            cumulative_probability=np.zeros(item_pools.items.shape, np.float32),
            category_starts=np.zeros((len(item_pools.items), catalog.categories + 1), np.int32),
            expected_counts=np.zeros(item_pools.category_shares.shape),
        )

    def open_scene(self, scene: int, items: Ints) -> None:
        index = self._index
        pool_size = len(items)
        order = np.argsort(self._catalog.category[items], kind="stable")
        categories = self._catalog.category[items[order]]
        inclusion_rate = self._item_pools.inclusion_rate[scene]
        probability = inclusion_rate[order] / inclusion_rate.sum(dtype=float)
        shares = np.bincount(categories, probability, self._catalog.categories)
        index.items[scene, :pool_size] = items[order]
        index.cumulative_probability[scene, :pool_size] = (
            1 + (probability.cumsum() - shares.cumsum()[categories]) / shares[categories]
        )
        index.category_starts[scene] = np.searchsorted(categories, range(len(shares) + 1))
        index.expected_counts[scene] = shares * min(self._scenario.candidate_count, pool_size)

    def retrieve(self, query: Query, count: int) -> Ints:
        rng_state = self._rng.derive(query.user, query.session).state
        affinity = self._compute_affinity(query)
        arrays = make_contiguous(query.scene, affinity, query.history.items, rng_state)
        item_count = len(self._catalog.category)
        diversity = self._scenario.retrieval.diversity
        return _sample_candidates(self._index, _QueryBatch(*arrays), item_count, diversity, count)


@compile_kernel
def _sample_candidates(
    index: _CategoryIndex, queries: _QueryBatch, item_count: int, diversity: float, count: int
) -> Ints:
    """Return `count` unseen items per query, each drawn from the highest-priority category."""
    scenes, affinity, seen_items, rng_state = queries
    category_count = affinity.shape[1]
    candidates = np.full((len(scenes), count), NO_ITEM, np.int32)
    draw_counts = np.empty(category_count, np.int32)
    priorities = np.empty(category_count)
    count_offsets = np.empty(category_count)
    draw_offsets = np.empty(category_count)
    # These hold the last row that saw or drew each item, so they need no reset between rows.
    seen_by_row = np.full(item_count if seen_items.size else 0, -1, np.int32)
    drawn_by_row = np.full(index.items.shape[1], -1, np.int32)
    for row in range(len(scenes)):
        items = index.items[scenes[row]]
        cdf = index.cumulative_probability[scenes[row]]
        starts = index.category_starts[scenes[row]]
        expected_counts = index.expected_counts[scenes[row]]
        for slot in range(seen_items.shape[1]):
            seen_by_row[seen_items[row, slot]] = row

        def compute_priority(category: int) -> float:
            """Return the next draw's priority. At zero affinity it is 0 at the expected count."""
            if draw_counts[category] == starts[category + 1] - starts[category]:  # noqa: B023
                return -np.inf
            rank = draw_counts[category] + count_offsets[category]
            expected = expected_counts[category]  # noqa: B023
            penalty = _LOG_COUNT_PENALTY * math.log(rank / expected) + diversity * (rank - expected)
            return float(affinity[row, category] - penalty)  # noqa: B023

        for category in range(category_count):
            category_rng_state = fold_in(rng_state[row], category)
            draw_counts[category] = 0
            count_offsets[category] = to_uniform(category_rng_state)
            draw_offsets[category] = to_uniform(fold_in(category_rng_state, 0))
            priorities[category] = compute_priority(category)
        candidate_count = 0
        while candidate_count < count:
            best = 0
            max_priority = priorities[0]
            for category in range(1, category_count):
                if priorities[category] > max_priority:
                    best = category
                    max_priority = priorities[category]
            if max_priority == -np.inf:
                break
            draw = draw_offsets[best] + draw_counts[best] * _GOLDEN_RATIO_STEP
            pool_index = _find_quantile_index(cdf, starts[best], starts[best + 1], draw - int(draw))
            while drawn_by_row[pool_index] == row:  # Take the next most shown item instead.
                pool_index = pool_index + 1 if pool_index + 1 < starts[best + 1] else starts[best]
            drawn_by_row[pool_index] = row
            draw_counts[best] += 1
            priorities[best] = compute_priority(best)
            if not seen_items.size or seen_by_row[items[pool_index]] != row:
                candidates[row, candidate_count] = items[pool_index]
                candidate_count += 1
    return candidates


@register_jitable(inline="always")
def _find_quantile_index(cdf: Floats, start: int, stop: int, quantile: float) -> int:
    """Return where `cdf[start:stop]` first reaches `quantile`, by a branchless binary search."""
    index = start
    length = stop - start
    while length > 1:
        index += (length >> 1) * (cdf[index + (length >> 1) - 1] < quantile)
        length -= length >> 1
    return index


class LoggedRanker(Ranker):
    """Approximates the production ranker that created the log.

    It prioritizes a candidate at the rate at which the log's feeds are known to have included it.
    Prioritized candidates are ordered by how early the log showed them, with as much noise as the
    log had. The other candidates follow in random order.
    """

    def __init__(self, catalog: Catalog, item_pools: ItemPools, seed: int) -> None:
        self._item_pools = item_pools
        self._item_count = len(catalog.category)
        self._rng = KeyedRng.from_seed(seed, "logged")

    def score(self, request: Request) -> Floats:
        rng_state = self._rng.derive(request.user, request.session).state
        arrays = make_contiguous(request.scene, request.candidates, rng_state)
        return _sample_logged_scores(self._item_pools, self._item_count, *arrays)


@compile_kernel
def _sample_logged_scores(
    item_pools: ItemPools, item_count: int, scenes: Ints, candidates: Ints, rng_state: RngStates
) -> Floats:
    """Return scores on the scale of log-odds, so that a re-ranker can add its correction."""
    pool, logged_rate, inclusion_rate, rank_score, _, rank_noise_std = item_pools
    scores = np.empty(candidates.shape, np.float32)
    pool_index_by_item = np.zeros(item_count + 1, np.int32)  # NO_ITEM maps to the last entry.
    scene = -1
    for row in np.argsort(scenes):
        if scenes[row] != scene:
            scene = scenes[row]
            for pool_index in range(pool.shape[1]):
                if pool[scene, pool_index] == NO_ITEM:
                    break
                pool_index_by_item[pool[scene, pool_index]] = pool_index
        for slot in range(candidates.shape[1]):
            item = candidates[row, slot]
            index = pool_index_by_item[item]
            item_rng_state = fold_in(rng_state[row], item + 1)
            # This is at most 1 with probability logged_rate / inclusion_rate.
            scaled_draw = (
                to_uniform(item_rng_state)
                * inclusion_rate[scene, index]
                / logged_rate[scene, index]
            )
            if scaled_draw > 1:
                scores[row, slot] = _PRIORITIZED_MIN_SCORE - math.log(scaled_draw) / 4
            else:
                uniform_sum = (
                    to_uniform(fold_in(item_rng_state, 0))
                    + to_uniform(fold_in(item_rng_state, 1))
                    + to_uniform(fold_in(item_rng_state, 2))
                )
                noise = 2 * uniform_sum - 3  # approximately standard normal
                noisy_rank_score = rank_score[scene, index] + rank_noise_std * noise
                scores[row, slot] = max(-2 + 0.3 * noisy_rank_score, _PRIORITIZED_MIN_SCORE)
    return scores
