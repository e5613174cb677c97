"""Wrappers that check a plug-in's results against the invariants that the engine assumes."""

from typing import Any, override

import numpy as np

from scenarios.errors import InputError
from sim.arrays import NO_ITEM, Floats, Ints
from sim.observations import Catalog, Phone, Query
from sim.protocols import Choice, Mechanism, Moment, Policy, Reranker, Retriever


class ValidatingPolicy(Policy):
    """Raises `InputError` unless `policy` chooses a valid mechanism and fallback per session."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    @override
    def decide(self, moment: Moment) -> Choice:
        choice = self._policy.decide(moment)
        fallback_mechanisms = [Mechanism.CLOUD, Mechanism.DEVICE]
        return Choice(
            _validate_mechanisms("first", choice.first, list(Mechanism), len(moment)),
            _validate_mechanisms("second", choice.second, fallback_mechanisms, len(moment)),
        )


def _validate_mechanisms(
    field_name: str, values: Ints, allowed_mechanisms: list[Mechanism], session_count: int
) -> Ints:
    """Return one field of a `Choice` as an integer array of shape [session_count]."""
    values = np.asarray(values)
    if values.shape != (session_count,):
        raise InputError(
            f"A policy's `Choice.{field_name}` must have shape ({session_count},), with one value "
            f"for each session; got shape {values.shape}."
        )
    is_allowed = np.isin(values, allowed_mechanisms)
    if not is_allowed.all():
        expected = " or ".join(
            f"{mechanism.value} ({mechanism.name})" for mechanism in allowed_mechanisms
        )
        raise InputError(
            f"A policy's `Choice.{field_name}` must be {expected}; got {values[~is_allowed][0]}."
        )
    return values.astype(int)


class ValidatingReranker(Reranker):
    """Raises `InputError` unless `reranker` returns one finite score for each cache slot."""

    def __init__(self, reranker: Reranker) -> None:
        self._reranker = reranker

    @override
    def score(self, phone: Phone) -> Floats:
        scores = np.asarray(self._reranker.score(phone), np.float32)
        if scores.shape != phone.cache.shape:
            actual = f"shape {scores.shape}"
        elif not np.isfinite(scores).all():
            actual = "NaN or infinity"
        else:
            return scores
        raise InputError(
            "A re-ranker must return one finite score for each slot of `phone.cache`, with shape "
            f"{phone.cache.shape}; got {actual}."
        )


class ValidatingRetriever(Retriever):
    """Raises `InputError` unless `retriever` returns distinct, unseen items of each scene."""

    def __init__(self, retriever: Retriever, catalog: Catalog) -> None:
        self._retriever = retriever
        self._item_count = len(catalog.category)
        self._pool_sizes = (catalog.pool != NO_ITEM).sum(axis=1)
        # One sorted array holds the pools of all scenes, so one binary search tests membership.
        all_scenes = np.arange(len(catalog.pool))
        self._pool_keys = self._encode_keys(all_scenes, np.sort(catalog.pool, axis=1)).ravel()

    @override
    def open_scene(self, scene: int, items: Ints) -> None:
        self._retriever.open_scene(scene, items)

    @override
    def retrieve(self, query: Query, count: int) -> Ints:
        items = _pad_rows(self._retriever.retrieve(query, count), count)
        if items.shape != (len(query), count) or items.dtype.kind not in "iu":
            raise InputError(
                f"A retriever must return integers with shape ({len(query)}, {count}), as an array "
                f"or a list of rows; got {items.dtype} with shape {items.shape}."
            )
        items = items.astype(np.int32)
        if not (self._is_from_pool(query, items) and _is_distinct_and_unseen(query, items)):
            raise InputError(
                f"A retriever must return, for each session, `count` ({count}) distinct items from "
                "the scene's pool that the session has not seen, or all of them if fewer remain."
            )
        return items

    def _is_from_pool(self, query: Query, items: Ints) -> bool:
        """Return whether each row has pool items until the pool is exhausted, and then padding."""
        unseen_counts = self._pool_sizes[query.scene, None] - query.history.items.shape[1]
        is_required = np.arange(items.shape[1]) < unseen_counts
        keys = self._encode_keys(query.scene, np.clip(items, NO_ITEM, self._item_count))
        is_in_pool = self._pool_keys.take(self._pool_keys.searchsorted(keys), mode="clip") == keys
        return bool(np.where(is_required, is_in_pool & (items >= 0), items == NO_ITEM).all())

    def _encode_keys(self, scenes: Ints, items: Ints) -> Ints:
        """Offset each row of `items`, from NO_ITEM to the item count, into its scene's range."""
        return np.asarray(items + scenes[:, None].astype(np.int64) * (self._item_count + 2))


def _is_distinct_and_unseen(query: Query, items: Ints) -> bool:
    sorted_items = np.sort(np.hstack([query.history.items, items]), axis=1)
    return bool(((np.diff(sorted_items, axis=1) > 0) | (sorted_items[:, 1:] == NO_ITEM)).all())


def _pad_rows(rows: Any, width: int) -> np.ndarray:
    """Convert a retriever's result to an array, which is empty if the result is malformed.

    The rows of a list may be shorter than `width`, and are then padded with NO_ITEM.
    """
    if isinstance(rows, np.ndarray):
        return np.asarray(rows)
    if not isinstance(rows, list) or any(np.ndim(row) != 1 or len(row) > width for row in rows):
        return np.empty(0)
    return np.array([np.pad(row, (0, width - len(row)), constant_values=NO_ITEM) for row in rows])
