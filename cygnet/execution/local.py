"""A pool backend that runs tasks in worker processes on this machine."""

import os
import signal
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from typing import Any

import loky

from cygnet.execution.loky_adapter import LokyAdapter
from cygnet.execution.process import configure_gc, exit_with_parent
from scenarios.errors import InputError

_IDLE_TIMEOUT_S = 120
_MAX_DEFAULT_WORKER_COUNT = 8
_MAX_WORKER_COUNT = 256
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # At the default limit, loky treats importing torch as a memory leak and restarts the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
    # Without these, glibc maps and zeroes each large tensor again at every training step.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 28),
}


class LocalBackend:
    """Submits tasks to worker processes, which later commands reuse to avoid the start-up time."""

    is_local = True
    worker_killed_error: type[Exception] = loky.process_executor.TerminatedWorkerError

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        # loky keeps one executor per thread, so get it here, on the caller's thread.
        self._executor = loky.get_reusable_executor(
            worker_count,
            timeout=_IDLE_TIMEOUT_S,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=_WORKER_ENVIRONMENT,
        )
        self._adapter = LokyAdapter(self._executor)

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = self._executor.submit(task)
        return future

    def check_workers(self) -> None:
        if self._adapter.has_failed_worker():
            raise self.worker_killed_error

    def kill_workers(self) -> None:
        self._adapter.kill_workers()


def resolve_worker_count(requested_count: int | None) -> int:
    """Validate the option `workers`. None means one per core, up to `_MAX_DEFAULT_WORKER_COUNT`."""
    if requested_count is not None and not 1 <= requested_count <= _MAX_WORKER_COUNT:
        raise InputError(
            f"expected a number from 1 to {_MAX_WORKER_COUNT}, got {requested_count}.",
            parameter="workers",
        )
    return int(requested_count or min(loky.cpu_count(), _MAX_DEFAULT_WORKER_COUNT))


def start_workers_early(requested_count: int | None, module_name: str) -> None:
    """Start the workers, and have them import `module_name` while this process imports its own."""
    worker_count = resolve_worker_count(requested_count)
    if worker_count > 1:
        for _ in range(worker_count):
            LocalBackend(worker_count).submit(partial(_load_module, module_name))


def _load_module(module_name: str) -> None:
    """Import a module and return None, because a task's result must be picklable."""
    import_module(module_name)


def _initialize_worker(parent_pid: int) -> None:
    configure_gc()
    exit_with_parent(parent_pid)
    # The parent process also receives Ctrl-C, and then terminates its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
