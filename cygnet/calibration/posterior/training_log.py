"""A log as the arrays that the samplers read: one row for each impression, ordered by session."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.calibration import CalibrationNotice
from cygnet.calibration.log_statistics import mark_session_starts
from scenarios.errors import InputError
from scenarios.limits import MAX_ITEM_COUNT
from scenarios.messages import Parameter
from sim.arrays import Bools, Floats, Ints, RowBatch
from sim.randomness import KeyedRng

MAX_FIT_IMPRESSIONS = 10_000_000


@dataclass(frozen=True)
class ImpressionArrays(RowBatch):
    """Parallel arrays with one element for each impression. A session's rows are contiguous."""

    user_indices: Ints
    item_indices: Ints
    scene_indices: Ints
    time_s: Floats
    is_session_start: Bools
    page_position: Ints  # zero-based, and 0 if the log has no position column
    is_clicked: Bools
    is_ordered: Bools

    @property
    def session_position(self) -> Ints:
        """The number of earlier impressions in each impression's session."""
        row_indices = np.arange(len(self), dtype=np.int32)
        return np.asarray(row_indices - np.maximum.accumulate(row_indices * self.is_session_start))


@dataclass(frozen=True)
class TrainingLog:
    """The impressions that user preferences are fitted to, with their users and items.

    Attributes:
        impressions: The rows that are within the size limits.
        user_table: By user index, the user's id and then the attributes of their earliest row.
        item_table: The same by item index. Items that only the calendar lists come last.
        scene_names: The name of each scene index.
        has_orders: Whether the log has an order column.
        has_sessions: False for aggregated rows, whose order within a session is unknown.
        impressions_per_visit: 1, or for aggregated rows the mean impression count of a distinct
            (user, scene, time).
        notices: What was dropped from the log or added to it.
    """

    impressions: ImpressionArrays
    user_table: pd.DataFrame
    item_table: pd.DataFrame
    scene_names: list[str]
    has_orders: bool
    has_sessions: bool
    impressions_per_visit: float
    notices: list[Notice]

    @classmethod
    def from_dataframe(
        cls,
        log: pd.DataFrame,
        attributes_by_entity: Mapping[str, pd.DataFrame],
        page_size: int,
        calendar_item_ids: Sequence[str],
    ) -> TrainingLog:
        """Convert `log`. `attributes_by_entity` has a "user" and an "item" frame with its index."""
        log, notices = _apply_size_limits(log)
        log = log.copy(deep=False)
        user_table = _encode_entity_ids(log, "user", attributes_by_entity["user"])
        item_table = _encode_entity_ids(log, "item", attributes_by_entity["item"])
        new_ids = pd.Index(calendar_item_ids, dtype=str).difference(pd.Index(item_table["item"]))
        item_table = pd.concat([item_table, pd.DataFrame({"item": new_ids})], ignore_index=True)
        if len(new_ids):
            notices.append(create_notice(CalibrationNotice.NEW_CALENDAR_ITEMS, count=len(new_ids)))

        is_aggregated = "impressions" in log and bool(log["impressions"].ne(1).any())
        if is_aggregated:
            impressions = _expand_aggregated_rows(log, page_size)
            visit_count = len(log[["user", "scene", "time"]].drop_duplicates())
        else:
            impressions = _sort_into_sessions(log, page_size)
            visit_count = len(impressions)
        if order_count := int((impressions.is_ordered & ~impressions.is_clicked).sum()):
            notices.append(
                create_notice(CalibrationNotice.UNCLICKED_ORDERS_IGNORED, count=order_count)
            )
        return cls(
            impressions=impressions,
            user_table=user_table,
            item_table=item_table.fillna(""),
            scene_names=list(log["scene"].cat.categories),
            has_orders="orders" in log,
            has_sessions=not is_aggregated,
            impressions_per_visit=len(impressions) / visit_count,
            notices=notices,
        )


def _apply_size_limits(log: pd.DataFrame) -> tuple[pd.DataFrame, list[Notice]]:
    """Drop rows without an item, then users and items in excess of the limits."""
    notices = []
    row_weights = log["impressions"].to_numpy() if "impressions" in log else np.ones(len(log), "u1")
    impression_count = row_weights.sum()
    is_included = (log["item"] != "").to_numpy() & (row_weights > 0)
    if blank_count := int(impression_count - row_weights[is_included].sum()):
        notices.append(create_notice(CalibrationNotice.BLANK_ITEMS_IGNORED, count=blank_count))

    if impression_count > MAX_FIT_IMPRESSIONS:
        sample_share = float(MAX_FIT_IMPRESSIONS / impression_count)
        user_hashes = pd.util.hash_array(log["user"].cat.categories.to_numpy()).view(np.int64)
        uniforms = KeyedRng.from_seed(0, "sample", user_hashes).sample_uniform()
        is_included &= (uniforms < sample_share)[log["user"].cat.codes]
        notices.append(create_notice(CalibrationNotice.FIT_USES_USER_SAMPLE, share=sample_share))

    item_indices = log["item"].cat.codes.to_numpy()
    impressions_by_item = np.bincount(
        item_indices[is_included], row_weights[is_included], len(log["item"].cat.categories)
    )
    if (excess_count := int(np.count_nonzero(impressions_by_item)) - MAX_ITEM_COUNT) > 0:
        top_item_indices = np.argsort(-impressions_by_item, kind="stable")[:MAX_ITEM_COUNT]
        is_included &= np.isin(item_indices, top_item_indices)
        notices.append(
            create_notice(
                CalibrationNotice.RARE_ITEMS_DROPPED, count=excess_count, limit=MAX_ITEM_COUNT
            )
        )

    if not is_included.any():
        raise InputError(t"has no item in any row. Use {Parameter('tastes', 'assumed')}.")
    return (log if is_included.all() else log[is_included]), notices


def _encode_entity_ids(log: pd.DataFrame, column: str, attributes: pd.DataFrame) -> pd.DataFrame:
    """Replace the ids in `log[column]` by indices, and return each index's id and attributes."""
    ids = log[column].cat.remove_unused_categories()
    log[column] = ids.cat.codes
    earliest_row_labels = log["time"].groupby(log[column].to_numpy()).idxmin()
    table = attributes.loc[earliest_row_labels].drop(columns=column, errors="ignore").astype(str)
    table.insert(0, column, ids.cat.categories)
    return table.reset_index(drop=True)


def _sort_into_sessions(log: pd.DataFrame, page_size: int) -> ImpressionArrays:
    """Sort by user, session, scene and time, with ties broken by position and then by item."""
    session_keys = log["user"].to_numpy(np.int64)
    for column in ("session", "scene"):
        if column in log:
            categorical = log[column].cat
            session_keys = session_keys * len(categorical.categories) + categorical.codes.to_numpy()
    tie_breakers = log["item"].to_numpy(np.int64)
    if "position" in log:
        tie_breakers += log["position"].to_numpy(np.int64) * MAX_ITEM_COUNT
    log = log.take(np.lexsort((tie_breakers, log["time"].to_numpy(), session_keys)))
    return _convert_to_arrays(log, mark_session_starts(log), page_size)


def _expand_aggregated_rows(log: pd.DataFrame, page_size: int) -> ImpressionArrays:
    """Repeat each row once for each of its impressions, and make each repeat its own session."""
    log = log.sort_values(["user", "scene", "time", "item"], ignore_index=True)
    expanded = log.loc[log.index.repeat(log["impressions"])]
    repeat_indices = expanded.groupby(level=0).cumcount()
    outcomes = {
        column: repeat_indices < expanded[column]
        for column in ("clicks", "orders")
        if column in log
    }
    return _convert_to_arrays(expanded.assign(**outcomes), np.ones(len(expanded), bool), page_size)


def _convert_to_arrays(
    log: pd.DataFrame, is_session_start: Bools, page_size: int
) -> ImpressionArrays:
    zeros = np.zeros(len(log), np.int32)
    positions = log["position"].to_numpy(np.int32) if "position" in log else zeros
    return ImpressionArrays(
        user_indices=log["user"].to_numpy(np.int32),
        item_indices=log["item"].to_numpy(np.int32),
        scene_indices=log["scene"].cat.codes.to_numpy(np.int32),
        time_s=log["time"].to_numpy(),
        is_session_start=is_session_start,
        page_position=((positions - positions.min()) % page_size).astype(np.int8),
        is_clicked=log["clicks"].to_numpy() > 0,
        is_ordered=(log["orders"].to_numpy() if "orders" in log else zeros) > 0,
    )
