"""The default retriever of a generated world."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scenarios.system import RetrievalSettings
from sim.arrays import Floats, Ints, compile_kernel, make_contiguous, make_sort_key
from sim.category_affinity import CategoryAffinity
from sim.observations import Catalog, Query
from sim.protocols import Retriever


class _CategoryIndex(NamedTuple):
    """Each open scene's pool, grouped by category, and by descending priority within one."""

    items: Ints  # [scenes, pool size]
    priority: Floats  # [scenes, pool size], before the session's category affinity is added
    category_starts: Ints  # [scenes, categories + 1], offsets into a row of `items`
    item_category: Ints  # [items]


class _QueryBatch(NamedTuple):
    scenes: Ints  # [B]
    affinity: Floats  # [B, categories]
    seen_items: Ints  # [B, H]


@lru_cache(maxsize=2)
def _get_shared_index(catalog: Catalog, diversity: float) -> _CategoryIndex:
    """Return an initially empty index, which a world's arms share because it is large.

    `diversity` is only a cache key: the priorities that are stored in the index depend on it.
    """
    return _CategoryIndex(
        items=np.zeros(catalog.pool.shape, np.int32),
        priority=np.zeros(catalog.pool.shape, np.float32),
        category_starts=np.zeros((len(catalog.pool), catalog.categories + 1), np.int32),
        item_category=catalog.category,
    )


class CategoryRetriever(Retriever):
    """Retrieves the unseen items with the highest popularity plus category affinity.

    Only a click changes that order, so without a new click a re-fresh retrieves the same items as
    a cache refill.
    """

    def __init__(self, catalog: Catalog, settings: RetrievalSettings, seed: int) -> None:
        assert catalog.popularity is not None
        self._settings = settings
        self._popularity = catalog.popularity
        self._compute_affinity = CategoryAffinity(catalog, settings, seed)
        self._index = _get_shared_index(catalog, settings.diversity)

    def open_scene(self, scene: int, items: Ints) -> None:
        index = self._index
        if index.category_starts[scene, -1]:  # The scene is already in the shared index.
            return
        items = items[np.lexsort((-self._popularity[items], index.item_category[items]))]
        categories = index.item_category[items]
        starts = np.searchsorted(categories, range(index.category_starts.shape[1]))
        category_rank = np.arange(len(items)) - starts[categories]
        index.priority[scene] = self._popularity[items] - self._settings.diversity * category_rank
        index.items[scene] = items
        index.category_starts[scene] = starts

    def retrieve(self, query: Query, count: int) -> Ints:
        arrays = make_contiguous(query.scene, self._compute_affinity(query), query.history.items)
        return _merge_category_lists(self._index, _QueryBatch(*arrays), count)


@compile_kernel
def _merge_category_lists(index: _CategoryIndex, queries: _QueryBatch, count: int) -> Ints:
    """Return each query's top `count` unseen items by a k-way merge, without scanning the pool.

    The merge uses a tournament tree of sort keys: node n holds the smaller of nodes 2n and 2n + 1,
    and the leaves, one per category, are at the end of the array.
    """
    scenes, affinities, seen_items = queries
    category_count = affinities.shape[1]
    candidates = np.empty((len(scenes), count), np.int32)
    heads = np.empty(category_count, np.int32)
    tree = np.empty(2 * category_count, np.int64)
    # This holds the last row that had seen each item, so it needs no reset between rows.
    seen_by_row = np.full(len(index.item_category) if seen_items.size else 0, -1, np.int32)
    for row in range(len(scenes)):
        items = index.items[scenes[row]]
        priority = index.priority[scenes[row]]
        starts = index.category_starts[scenes[row]]
        affinity = affinities[row]
        for slot in range(seen_items.shape[1]):
            seen_by_row[seen_items[row, slot]] = row
        for category in range(category_count):
            heads[category] = head = starts[category]
            score = priority[head] + affinity[category] if head < starts[category + 1] else -np.inf
            tree[category_count + category] = make_sort_key(score, category)
        for node in range(category_count - 1, 0, -1):
            tree[node] = min(tree[2 * node], tree[2 * node + 1])

        candidate_count = 0
        min_key = tree[1]
        while candidate_count < count:
            best = np.uint32(min_key)  # the category with the highest score
            item = items[np.uint32(heads[best])]
            heads[best] = head = np.uint32(heads[best] + 1)
            score = priority[head] + affinity[best] if head < starts[best + 1] else -np.inf
            min_key = make_sort_key(score, best)
            node = category_count + best
            while node > 1:
                tree[np.uint32(node)] = min_key
                min_key = min(min_key, tree[np.uint32(node ^ 1)])
                node = node >> 1
            if not seen_items.size or seen_by_row[item] != row:
                candidates[row, candidate_count] = item
                candidate_count += 1
    return candidates
