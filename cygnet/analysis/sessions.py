"""The sessions table. It grows with an experiment, so it stays in Parquet and is read by column."""

import json
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cygnet.analysis.categoricals import make_categorical
from scenarios.errors import translate_write_errors

ColumnReader = Callable[[str], np.ndarray]
"""Returns a column, by its name, of the sessions of one view and arm."""
FileOpener = Callable[[], AbstractContextManager[IO[bytes]]]

_ROW_GROUPS_METADATA_KEY = b"cygnet.parts"  # Lists the view and the arm of each row group.
_ROWS_PER_GROUP = 1_000_000
_MAX_CACHE_BYTES = 256_000_000


class SessionTable:
    """A Parquet file in which each row group holds sessions of one view and arm."""

    def __init__(self, open_file: FileOpener) -> None:
        self._open_file = open_file
        self._row_groups = defaultdict[tuple[str, str], list[int]](list)
        with open_file() as file:
            self._metadata = pq.read_metadata(file)
            keys = json.loads(self._metadata.metadata[_ROW_GROUPS_METADATA_KEY])
            for index, (view, arm) in enumerate(keys):
                self._row_groups[view, arm].append(index)
        self.columns: list[str] = self._metadata.schema.names[2:]
        column_bytes = 8 * (self._metadata.num_rows // max(len(self._row_groups), 1))
        read_column = partial(_read_column, open_file, self._metadata, dict(self._row_groups))
        self._read_column = lru_cache(_MAX_CACHE_BYTES // (column_bytes + 1))(read_column)

    @classmethod
    def from_frames(cls, view: str, sessions_by_arm: dict[str, pd.DataFrame]) -> SessionTable:
        writer = SessionWriter()
        for arm, sessions in sessions_by_arm.items():
            writer.add_sessions(view, arm, sessions)
        return writer.finish()

    def get_reader(self, view: str, arm: str) -> ColumnReader:
        return partial(self._read_column, view, arm)

    def to_frame(self, arms: list[str], scene_names: pd.Series) -> pd.DataFrame:
        """Load all sessions, sorted by view and arm, with scene names in place of indices."""
        views = ["split", "truth"]
        row_groups = [
            index
            for view in views
            for arm in arms
            for index in self._row_groups.get((view, arm), ())
        ]
        with self._open_file() as file:
            frame: pd.DataFrame = _read_row_groups(file, self._metadata, row_groups).to_pandas()
        frame = frame.astype({"view": pd.CategoricalDtype(views), "arm": pd.CategoricalDtype(arms)})
        if "scene" in frame:
            frame["scene"] = make_categorical(frame["scene"], scene_names)
        return frame

    def copy_to(self, path: Path) -> None:
        with self._open_file() as source, path.open("wb") as target:
            source.seek(0)
            shutil.copyfileobj(source, target)


class SessionWriter:
    """Writes to an anonymous temporary file, so that a killed process leaves nothing behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_CACHE_BYTES // 4)  # noqa: SIM115
        self._row_group_keys: list[tuple[str, str]] = []
        self._writer: pq.ParquetWriter | None = None
        self._resources = ExitStack()
        self._resources.callback(self._file.close)
        weakref.finalize(self, _close_resources, self._resources)

    def add_sessions(self, view: str, arm: str, sessions: pd.DataFrame) -> None:
        zero_codes = np.zeros(len(sessions), np.int8)
        table = pa.table(
            {
                "view": pa.DictionaryArray.from_arrays(zero_codes, [view]),
                "arm": pa.DictionaryArray.from_arrays(zero_codes, [arm]),
                **{str(name): column.to_numpy() for name, column in sessions.items()},
            }
        )
        with _translate_temporary_file_errors():
            self._writer = self._writer or self._resources.enter_context(
                pq.ParquetWriter(
                    self._file,
                    table.schema,
                    use_dictionary=["view", "arm"],
                    write_statistics=False,
                    write_page_checksum=True,
                )
            )
            for start in range(0, len(table), _ROWS_PER_GROUP):
                self._writer.write_table(table.slice(start, _ROWS_PER_GROUP), _ROWS_PER_GROUP)
                self._row_group_keys.append((view, arm))

    def finish(self) -> SessionTable:
        """Complete the file, and return a table that reads it."""
        assert self._writer is not None
        self._writer.add_key_value_metadata(
            {_ROW_GROUPS_METADATA_KEY: json.dumps(self._row_group_keys)}
        )
        with _translate_temporary_file_errors():
            self._writer.close()
        return SessionTable(self._open_file)

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        yield self._file


def _close_resources(resources: ExitStack) -> None:
    with suppress(OSError):  # A full disk was reported by the write that failed.
        resources.close()


def _translate_temporary_file_errors() -> AbstractContextManager[None]:
    return translate_write_errors("The temporary directory", "Set TMPDIR to another directory.")


def _read_column(
    open_file: FileOpener,
    metadata: pq.FileMetaData,
    row_groups: dict[tuple[str, str], list[int]],
    view: str,
    arm: str,
    name: str,
) -> np.ndarray:
    with open_file() as file:
        table = _read_row_groups(file, metadata, row_groups.get((view, arm), []), [name])
        return np.asarray(table[name])


def _read_row_groups(
    file: IO[bytes],
    metadata: pq.FileMetaData,
    row_groups: list[int],
    columns: list[str] | None = None,
) -> pa.Table:
    parquet = pq.ParquetFile(
        file, metadata=metadata, pre_buffer=False, page_checksum_verification=True
    )
    return parquet.read_row_groups(row_groups, columns, use_threads=False)
