"""Progress callbacks, and the status files through which the dashboard follows active runs."""

import os
import shutil
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from pydantic import BaseModel, ValidationError

from cygnet.display.progress import TOTAL_STAGE, ProgressState
from cygnet.store.directories import UNWRITABLE_STORE_HINT
from scenarios.errors import translate_write_errors

ProgressCallback = Callable[[str, int, int], None]
"""Receives a stage's name, its number of completed tasks, and its total number of tasks."""

_STATUS_DIRECTORY_NAME = ".running"


def discard_progress(stage: str, completed_count: int, total_count: int) -> None:
    """Ignore a progress update. This is the no-op `ProgressCallback`."""


def print_notebook_progress(stage: str, completed_count: int, total_count: int) -> None:
    """Overwrite one line of a notebook's output with the progress. Elsewhere, print nothing."""
    if "ipykernel" in sys.modules:
        is_finished = completed_count >= total_count
        counts = f"{completed_count} of {total_count}"
        if stage == TOTAL_STAGE:
            counts = f"{completed_count / total_count:.0%} done"
        line = "" if is_finished else f"{stage}: {counts}"
        print(f"\r{line:<100}", end="", flush=True)


def synchronize_callback(callback: ProgressCallback) -> ProgressCallback:
    """Wrap `callback` in a lock, so that it need not be thread-safe when stages overlap."""
    lock = threading.Lock()

    def report_progress(stage: str, completed_count: int, total_count: int) -> None:
        with lock:
            callback(stage, completed_count, total_count)

    return report_progress


class RunStatus(BaseModel):
    """The progress of an active run.

    Attributes:
        scenario: The scenario's name.
        run_name: The name that the run's directory will have in the store.
        pid: The id of the process that runs it.
        progress: Its stages, its share done and its time left.
        provisional_path: The run of the replicates so far, relative to the store, or None until
            the first replicate has finished.
    """

    scenario: str
    run_name: str = ""
    pid: int = 0
    progress: ProgressState = ProgressState()
    provisional_path: Path | None = None


class StatusFile:
    """Writes a `RunStatus` to `path` as JSON after each change.

    Attributes:
        provisional_store: The directory for provisional runs. It is deleted with the file.
    """

    def __init__(self, path: Path, status: RunStatus) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._status = status
        self.provisional_store = path.with_suffix("")

    def wrap_progress_callback(self, callback: ProgressCallback) -> ProgressCallback:
        """Return a thread-safe callback that updates this file, and then calls `callback`."""

        def report_progress(stage: str, completed_count: int, total_count: int) -> None:
            self.update(
                progress=self._status.progress.with_counts(stage, completed_count, total_count)
            )
            callback(stage, completed_count, total_count)

        return synchronize_callback(report_progress)

    def set_provisional_run(self, run_path: Path) -> None:
        """Publish `run_path`, a directory in `provisional_store`.

        The previous one is kept, because a page may still be reading it. Older ones are deleted.
        """
        kept_names = {run_path.name, (self._status.provisional_path or run_path).name}
        self.update(provisional_path=Path(*run_path.parts[-3:]))
        for path in self.provisional_store.iterdir():
            if path.name not in kept_names:
                shutil.rmtree(path, ignore_errors=True)

    def update(self, **changes: object) -> None:
        """Set the `RunStatus` fields in `changes`, and replace the file atomically."""
        with self._lock, suppress(OSError):  # A failed status update must not fail the run.
            self._status = self._status.model_copy(update=changes)
            temporary_path = self._path.with_suffix(".partial")
            temporary_path.write_text(self._status.model_dump_json(), encoding="utf-8")
            temporary_path.replace(self._path)


@contextmanager
def publish_status(store: Path, scenario_name: str, run_name: str) -> Iterator[StatusFile]:
    """Keep a status file in `store` for the duration of the block.

    The process holds a lock on the file. The operating system releases the lock if the process is
    killed, so a reader can recognize a stale file.
    """
    path = store / _STATUS_DIRECTORY_NAME / f"{uuid.uuid4().hex}.json"
    status = RunStatus(scenario=scenario_name, run_name=run_name, pid=os.getpid())
    status_file = StatusFile(path, status)
    lock = _create_lock(path)
    list_active_runs(store)  # This deletes the stale files of killed runs.
    try:
        with translate_write_errors(store, UNWRITABLE_STORE_HINT):
            lock.acquire()
        status_file.update()
        yield status_file
    finally:
        lock.release()
        _delete_status_file(path)


def list_active_runs(store: Path) -> list[RunStatus]:
    """Return the status of each active run in `store`, and delete stale status files."""
    statuses = []
    for path in sorted((store / _STATUS_DIRECTORY_NAME).glob("*.json")):
        with suppress(OSError, ValidationError):  # The run has ended.
            try:
                _create_lock(path).acquire(blocking=False).lock.release()
                _delete_status_file(path)
            except filelock.Timeout:
                statuses.append(RunStatus.model_validate_json(path.read_bytes()))
    return statuses


def _delete_status_file(status_path: Path) -> None:
    """Delete the file, its lock and its provisional runs."""
    for suffix in (".json", ".partial", ".lock"):
        with suppress(OSError):
            status_path.with_suffix(suffix).unlink()
    shutil.rmtree(status_path.with_suffix(""), ignore_errors=True)


def _create_lock(status_path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(status_path.with_suffix(".lock"))
