"""The controller's input features: a session's latest clicks, and the state of its cache.

`CLICK_SIGNALS` and `STATE_SIGNALS` name and define the columns, in order. Exports list them in
`inputs.json`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.arrays import NO_ITEM, Bools, Floats, Ints, RowBatch, compile_kernel, make_contiguous
from sim.observations import Phone
from sim.world import World

CLICK_HISTORY_LENGTH = 4
CLICK_SIGNALS = {
    "present": "1, or 0 in a row of padding",
    "dwell": "ln(1 + seconds of dwell) / 3",
    "age": "ln(1 + impressions since the click) / 3",
    "new": "1 if the latest ranking did not know of the click",
    "cached_alike": "√(cached items of its category) / 2",
    "clicked_alike": "√(other clicks in its category)",
    "skipped_alike": "√(skipped items of its category) / 2",
    "expected": "page size × the cloud click probability that the item had",
}
STATE_SIGNALS = {
    "depth": "ln(1 + impressions so far) / 3",
    "cache_age": "ln(1 + impressions since the latest ranking) / 3",
    "never_refreshed": "1 if the latest ranking is the session's first",
    "held": "cached items / cache size",
    "empty": "1 if the cache is empty",
    "clicks": "ln(1 + clicks so far)",
    "new_clicks": "ln(1 + clicks since the latest ranking)",
    "device_page": "summed device click probability of the device's next page",
    "device_gain": "4 × (device_page less the same sum for the cloud's next page)",
    "cloud_page": "summed cloud click probability of the cloud's next page",
    "cloud_floor": "page size × the cloud click probability of the last cached item",
    "last_page": "summed cloud click probability of the last page that was seen",
    "usual_page": "page size × the mean cloud click probability of all impressions",
    "repeats": "mean over the cache of √(impressions of the item's category) / 2",
    "crowded": "mean over the impressions of the share of all impressions in their category",
    "agrees": "1 if the device's next page is the cloud's, in the same order, and is not empty",
}
_CLICK_SIGNAL_COUNT = len(CLICK_SIGNALS)
_STATE_SIGNAL_COUNT = len(STATE_SIGNALS)


@dataclass(frozen=True)
class ControllerInputs(RowBatch):
    """The inputs of a controller for B sessions. The field names are also the ONNX input names."""

    clicks: Floats  # [B, CLICK_HISTORY_LENGTH, CLICK_SIGNALS], newest first
    state: Floats  # [B, STATE_SIGNALS]


@dataclass(frozen=True)
class ControllerEncoder:
    """A callable that computes `ControllerInputs` from data that is available on the device."""

    item_category: Ints  # [items]; the device receives each item's category with the item
    page_size: int

    @classmethod
    def from_world(cls, world: World) -> ControllerEncoder:
        return cls(world.catalog.category, world.scenario.serving.page_size)

    def __call__(self, phone: Phone, device_scores: Floats) -> ControllerInputs:
        arrays = make_contiguous(
            phone.history.items,
            phone.history.clicked,
            phone.history.dwell_s,
            phone.seen_scores,
            phone.known_to_cloud,
            phone.cache,
            phone.cloud_scores,
            device_scores,
        )
        clicks, state = _encode_sessions(
            self.item_category, self.page_size, _SessionArrays(*arrays)
        )
        return ControllerInputs(clicks, state)


class _SessionArrays(NamedTuple):
    """The arrays of a `Phone` and its device scores, in a form that numba accepts."""

    history_items: Ints
    clicked: Bools
    dwell_s: Floats
    history_scores: Floats
    known_to_cloud: Ints
    cache: Ints
    cloud_scores: Floats
    device_scores: Floats


@compile_kernel
def _encode_sessions(
    item_category: Ints, page_size: int, sessions: _SessionArrays
) -> tuple[Floats, Floats]:
    # Each helper loops over all sessions, because passing arrays to a kernel per row is slow.
    cached_counts = _count_cached_items(sessions.cache)
    clicks = _encode_clicks(item_category, page_size, sessions, cached_counts)
    state = np.zeros((len(cached_counts), _STATE_SIGNAL_COUNT), np.float32)
    _fill_count_signals(state, sessions, cached_counts)
    _fill_cache_signals(state, page_size, sessions, cached_counts)
    _fill_history_signals(state, item_category, page_size, sessions, cached_counts)
    return clicks, state


@compile_kernel
def _count_cached_items(cache: Ints) -> Ints:
    cached_counts = np.zeros(len(cache), np.int64)
    for row in range(len(cache)):
        cached_count = 0
        while cached_count < cache.shape[1] and cache[row, cached_count] != NO_ITEM:
            cached_count += 1
        cached_counts[row] = cached_count
    return cached_counts


@compile_kernel
def _encode_clicks(
    item_category: Ints, page_size: int, sessions: _SessionArrays, cached_counts: Ints
) -> Floats:
    """Return `ControllerInputs.clicks`."""
    history_items, clicked, dwell_s, history_scores, known_to_cloud, cache, _, _ = sessions
    session_count, depth = history_items.shape
    clicks = np.zeros((session_count, CLICK_HISTORY_LENGTH, _CLICK_SIGNAL_COUNT), np.float32)
    for row in range(session_count):
        click_index = 0
        for slot in range(depth - 1, -1, -1):
            if not clicked[row, slot]:
                continue
            # The three counts are of items in the category of this click.
            category = item_category[history_items[row, slot]]
            cached_count = 0
            for other_slot in range(cached_counts[row]):
                cached_count += item_category[cache[row, other_slot]] == category
            other_click_count = -1  # The loop also counts this click.
            skip_count = 0
            for other_slot in range(depth):
                if item_category[history_items[row, other_slot]] == category:
                    other_click_count += clicked[row, other_slot]
                    skip_count += not clicked[row, other_slot]
            signals = clicks[row, click_index]
            signals[0] = 1  # present
            signals[1] = math.log1p(dwell_s[row, slot]) / 3  # dwell
            signals[2] = math.log(depth - slot) / 3  # age
            signals[3] = slot >= known_to_cloud[row]  # new
            signals[4] = math.sqrt(cached_count) / 2  # cached_alike
            signals[5] = math.sqrt(other_click_count)  # clicked_alike
            signals[6] = math.sqrt(skip_count) / 2  # skipped_alike
            signals[7] = page_size / (1 + math.exp(-history_scores[row, slot]))  # expected
            click_index += 1
            if click_index == CLICK_HISTORY_LENGTH:
                break
    return clicks


@compile_kernel
def _fill_count_signals(state: Floats, sessions: _SessionArrays, cached_counts: Ints) -> None:
    """Write the columns of `state` that count impressions, cached items and clicks."""
    clicked = sessions.clicked
    session_count, depth = clicked.shape
    for row in range(session_count):
        ranking_depth = sessions.known_to_cloud[row]
        click_count = 0
        new_click_count = 0
        for slot in range(depth):
            if clicked[row, slot]:
                click_count += 1
                new_click_count += slot >= ranking_depth
        state[row, 0] = math.log1p(depth) / 3  # depth
        state[row, 1] = math.log1p(depth - ranking_depth) / 3  # cache_age
        state[row, 2] = ranking_depth == 0  # never_refreshed
        state[row, 3] = cached_counts[row] / sessions.cache.shape[1]  # held
        state[row, 4] = cached_counts[row] == 0  # empty
        state[row, 5] = math.log1p(click_count)  # clicks
        state[row, 6] = math.log1p(new_click_count)  # new_clicks


@compile_kernel
def _fill_cache_signals(
    state: Floats, page_size: int, sessions: _SessionArrays, cached_counts: Ints
) -> None:
    """Write the columns of `state` that compare the device's next page with the cloud's."""
    cloud_scores = sessions.cloud_scores
    device_scores = sessions.device_scores
    for row in range(len(state)):
        cached_count = cached_counts[row]
        device_page = 0.0
        device_on_cloud_page = 0.0
        cloud_page = 0.0
        cloud_floor = 0.0
        is_same_page = cached_count > 0
        for slot in range(cached_count):
            score = device_scores[row, slot]
            device_rank = 0
            for other_slot in range(cached_count):
                other_score = device_scores[row, other_slot]
                device_rank += (other_score > score) | (
                    (other_score == score) & (other_slot < slot)
                )
            device_probability = 1 / (1 + math.exp(-score))
            cloud_probability = 1 / (1 + math.exp(-cloud_scores[row, slot]))
            if device_rank < page_size:
                device_page += device_probability
            if slot < page_size:
                is_same_page &= device_rank == slot
                device_on_cloud_page += device_probability
                cloud_page += cloud_probability
            cloud_floor = page_size * cloud_probability
        state[row, 7] = device_page
        state[row, 8] = 4 * (device_page - device_on_cloud_page)  # device_gain
        state[row, 9] = cloud_page
        state[row, 10] = cloud_floor
        state[row, 15] = is_same_page  # agrees


@compile_kernel
def _fill_history_signals(
    state: Floats,
    item_category: Ints,
    page_size: int,
    sessions: _SessionArrays,
    cached_counts: Ints,
) -> None:
    """Write the columns of `state` that summarize the scores and categories of the impressions."""
    history_scores = sessions.history_scores
    cache = sessions.cache
    session_count, depth = history_scores.shape
    for row in range(session_count):
        items = sessions.history_items[row]
        last_page_clicks = 0.0
        mean_page_clicks = 0.0
        category_concentration = 0.0
        for slot in range(depth):
            probability = 1 / (1 + math.exp(-history_scores[row, slot]))
            if slot >= depth - page_size:
                last_page_clicks += probability
            mean_page_clicks += probability * page_size / depth
            match_count = _count_same_category(item_category, items, items[slot])
            category_concentration += match_count / depth**2
        category_repetition = 0.0
        for slot in range(cached_counts[row]):
            match_count = _count_same_category(item_category, items, cache[row, slot])
            category_repetition += math.sqrt(match_count) / 2 / cached_counts[row]
        state[row, 11] = last_page_clicks  # last_page
        state[row, 12] = mean_page_clicks  # usual_page
        state[row, 13] = category_repetition  # repeats
        state[row, 14] = category_concentration  # crowded


@compile_kernel
def _count_same_category(item_category: Ints, items: Ints, item: int) -> int:
    match_count = 0
    for other_item in items:
        match_count += item_category[other_item] == item_category[item]
    return match_count
