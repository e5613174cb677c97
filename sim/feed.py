"""Each session's candidates in display order: the seen items, the phone's cache, then the rest."""

import numpy as np

from scenarios.schema import Scenario
from sim.arrays import NO_ITEM, Floats, Ints, compile_kernel, make_sort_key


class Feed:
    """The feeds of one cohort, with one row per session.

    Attributes:
        length: The number of candidates in a full feed.
        depth: The number of slots shown so far. It is shared, since a cohort is on one page.
        items: [B, slots] item indices, padded with NO_ITEM.
        scores: [B, slots] cloud scores of `items`.
        end_indices: [B] the end of each feed, which is below `length` if the pool is smaller.
        cache_end: [B] the end of the slots that are cached on the phone.
        ranked_at_depth: [B] the value of `depth` at the latest cloud ranking.
    """

    def __init__(self, scenario: Scenario, session_count: int) -> None:
        self._page_size = scenario.serving.page_size
        self._cache_size = scenario.serving.cache_size
        self.length = scenario.candidate_count
        self.depth = 0
        self.items = np.full((session_count, scenario.slot_count), NO_ITEM, np.int32)
        self.scores = np.zeros(self.items.shape, np.float32)
        self.end_indices = np.full(session_count, self.length, np.int32)
        self.cache_end = np.zeros(session_count, np.int32)
        self.ranked_at_depth = np.zeros(session_count, np.int32)

    @property
    def page_end(self) -> int:
        """The value of `depth` after the next page."""
        return min(self.depth + self._page_size, self.length)

    @property
    def reply_size(self) -> int:
        """The number of items in a reply from the cloud at the current depth."""
        return min(self._cache_size, self.length - self.depth)

    def get_seen_items(self, row_indices: Ints) -> Ints:
        return self.items[row_indices, : self.depth]

    def get_unseen_items(self, row_indices: Ints) -> Ints:
        return self.items[row_indices, self.depth : self.length]

    def get_cache(self, row_indices: Ints) -> tuple[Ints, Floats]:
        """Return the cached items, padded with NO_ITEM, and their cloud scores."""
        return _copy_cache(
            self.items, self.scores, row_indices, self.depth, self.cache_end, self._cache_size
        )

    def refill(self, row_indices: Ints) -> None:
        """Extend the cache over the next `reply_size` items of the feed."""
        self.cache_end[row_indices] = np.minimum(
            self.depth + self.reply_size, self.end_indices[row_indices]
        )

    def apply_ranking(self, row_indices: Ints, candidates: Ints, scores: Floats) -> None:
        """Replace all unseen items, including the cache, with `candidates` by descending score."""
        self.items[row_indices, self.depth : self.length] = candidates
        scores = np.ascontiguousarray(scores, np.float32)
        if (candidates[:, -1] == NO_ITEM).any():
            self.end_indices[row_indices] = self.depth + (candidates != NO_ITEM).sum(axis=1)
            scores = np.where(candidates == NO_ITEM, -np.inf, scores)
        sort_keys = _make_sort_keys(scores)
        sort_keys.sort(axis=1)
        _apply_sort_order(self.items, self.scores, row_indices, self.depth, scores, sort_keys)
        self.ranked_at_depth[row_indices] = self.depth
        self.refill(row_indices)

    def apply_reranking(self, row_indices: Ints, scores: Floats) -> None:
        """Move the cached items with the highest `scores` to the next page.

        The other cached items stay in the cloud's order.
        """
        _move_top_items_to_front(
            self.items,
            self.scores,
            row_indices,
            self.depth,
            self.cache_end,
            self._page_size,
            np.array(scores, np.float32, order="C"),
        )


@compile_kernel
def _copy_cache(
    items: Ints, scores: Floats, row_indices: Ints, start: int, cache_ends: Ints, cache_size: int
) -> tuple[Ints, Floats]:
    cached_items = np.full((len(row_indices), cache_size), NO_ITEM, np.int32)
    cached_scores = np.zeros((len(row_indices), cache_size), np.float32)
    for index, row in enumerate(row_indices):
        for slot in range(cache_ends[row] - start):
            cached_items[index, slot] = items[row, start + slot]
            cached_scores[index, slot] = scores[row, start + slot]
    return cached_items, cached_scores


@compile_kernel
def _make_sort_keys(scores: Floats) -> Ints:
    """Pack each score with its column index. Sorting these is three times as fast as argsort."""
    sort_keys = np.empty(scores.shape, np.int64)
    for row in range(len(scores)):
        for slot in range(scores.shape[1]):
            sort_keys[row, slot] = make_sort_key(scores[row, slot], slot)
    return sort_keys


@compile_kernel
def _apply_sort_order(
    items: Ints, scores: Floats, row_indices: Ints, start: int, new_scores: Floats, sort_keys: Ints
) -> None:
    """Permute `items` from `start` on by the sorted `sort_keys`, and store their `new_scores`."""
    unsorted_items = np.empty(sort_keys.shape[1], np.int32)
    for index, row in enumerate(row_indices):
        row_items = items[row, start:]
        row_scores = scores[row, start:]
        for slot in range(len(unsorted_items)):
            unsorted_items[slot] = row_items[slot]
        for slot in range(len(unsorted_items)):
            source_slot = np.uint32(sort_keys[index, slot])
            row_items[slot] = unsorted_items[source_slot]
            row_scores[slot] = new_scores[index, source_slot]


@compile_kernel
def _move_top_items_to_front(
    items: Ints,
    scores: Floats,
    row_indices: Ints,
    start: int,
    cache_ends: Ints,
    page_size: int,
    device_scores: Floats,
) -> None:
    """Run `page_size` steps of a stable selection sort. This overwrites `device_scores`."""
    for index, row in enumerate(row_indices):
        cached_count = cache_ends[row] - start
        for slot in range(min(page_size, cached_count)):
            best_slot = slot
            for other_slot in range(slot + 1, cached_count):
                if device_scores[index, other_slot] > device_scores[index, best_slot]:
                    best_slot = other_slot
            best_item = items[row, start + best_slot]
            best_score = scores[row, start + best_slot]
            for other_slot in range(best_slot, slot, -1):
                items[row, start + other_slot] = items[row, start + other_slot - 1]
                scores[row, start + other_slot] = scores[row, start + other_slot - 1]
                device_scores[index, other_slot] = device_scores[index, other_slot - 1]
            items[row, start + slot] = best_item
            scores[row, start + slot] = best_score
