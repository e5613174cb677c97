"""Write simulated sessions as an impression log for `analyze`, `evaluate` and `calibrate`."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from cygnet.analysis.categoricals import make_categorical
from cygnet.ingestion.formulas import escape_formula
from scenarios.errors import CHOOSE_DIRECTORY_HINT, translate_write_errors
from sim.arrays import NO_ITEM
from sim.clock import DAY_S
from sim.observations import Log
from sim.world import World


def build_impression_frame(world: World, log: Log, is_trace: bool = False) -> pd.DataFrame:
    """Return one row per impression of `log`, with the log reader's column names.

    `time` is the time of the impression's page, in seconds. With `is_trace`, the rows also have the
    page number and its mechanisms. A trace is stored in a run's directory, so it has no real user
    ids.
    """
    row_indices, slots = np.nonzero(log.items != NO_ITEM)
    page_indices = slots // log.page_size
    items = log.items[row_indices, slots]
    scenes = log.scene[row_indices]
    columns = {
        "user": log.user[row_indices],
        "session": log.session[row_indices],
        "time": log.page_time_s[row_indices, page_indices],
        "scene": make_categorical(scenes, world.calendar.name),
        "cold": world.calendar.is_cold[scenes],
        "item": items,
        "category": world.catalog.category[items],
        "position": (slots % log.page_size + 1).astype(np.int8),
        "clicks": log.clicked[row_indices, slots].astype(np.int8),
        "orders": log.ordered[row_indices, slots].astype(np.int8),
    }
    source_columns = world.get_source_columns(
        log, row_indices, items, include_user_ids=not is_trace
    )
    for name, column in source_columns.items():
        columns[name] = make_categorical(column.codes, column.labels)
    if not world.scenario.behaviour.order_rate:
        del columns["orders"]
    if is_trace:
        columns |= {
            "page": page_indices + 1,
            "asked": log.asked[row_indices, page_indices],
            "served": log.served[row_indices, page_indices],
        }
    return pd.DataFrame(columns, copy=False)


def build_impression_log(
    world: World, logs: Mapping[str, Log], is_trace: bool = False
) -> pd.DataFrame:
    """Return the impressions of all arms' `logs` in order of time, with `time` as a datetime."""
    frames = [build_impression_frame(world, log, is_trace) for log in logs.values()]
    impressions = pd.concat(frames, ignore_index=True).rename(
        columns={"clicks": "click", "orders": "order"}
    )
    arm_indices = np.arange(len(frames)).repeat([len(frame) for frame in frames])
    impressions.insert(0, "arm", make_categorical(arm_indices, logs))
    time_offsets = (1000 * impressions["time"].to_numpy()).astype("timedelta64[ms]")
    impressions["time"] = np.datetime64(world.scenario.start_date) + time_offsets
    return impressions.sort_values("time", kind="stable")


class LogWriter:
    """Streams an impression log to a temporary file, which the caller then moves to `path`.

    The suffix of `path` selects Parquet or CSV. At most one day of one shard is in memory as
    impression rows.
    """

    def __init__(self, world: World, path: Path, temporary_path: Path) -> None:
        self._world = world
        self._path = path
        self._is_csv = path.suffix != ".parquet"
        self._exit_stack = ExitStack()
        self._stream = self._exit_stack.enter_context(pa.output_stream(temporary_path))
        self._writer: pyarrow.csv.CSVWriter | pyarrow.parquet.ParquetWriter | None = None

    def write_shard(self, logs: Mapping[str, Log]) -> None:
        """Append the impressions of one shard's `logs`, which are keyed by arm."""
        for day in range(self._world.scenario.days):
            day_logs = {
                arm: log[log.page_time_s[:, 0] // DAY_S == day] for arm, log in logs.items()
            }
            frame = build_impression_log(self._world, day_logs)
            if self._is_csv:
                for column in frame.select_dtypes("category"):
                    frame[column] = frame[column].cat.rename_categories(escape_formula)
            self._write_table(pa.Table.from_pandas(frame, preserve_index=False))

    def close(self) -> None:
        """Flush and close the file."""
        with translate_write_errors(self._path, CHOOSE_DIRECTORY_HINT):
            self._exit_stack.close()

    def _write_table(self, table: pa.Table) -> None:
        writer_class = pyarrow.csv.CSVWriter if self._is_csv else pyarrow.parquet.ParquetWriter
        with translate_write_errors(self._path, CHOOSE_DIRECTORY_HINT):
            if self._writer is None:
                writer = writer_class(self._stream, table.schema)
                self._writer = self._exit_stack.enter_context(writer)
            self._writer.write_table(table)
