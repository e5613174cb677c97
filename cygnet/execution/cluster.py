"""A pool backend that runs tasks on a Dask cluster.

A task carries all its inputs, so the workers need no shared file system.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

from cygnet.store.versions import compute_code_version
from scenarios.errors import InputError, WorkerKilledError

_CONNECT_TIMEOUT_S = 5
_WORKER_TIMEOUT_S = 30  # Applies to the first worker, and to a replacement after all have exited.
_CHECK_INTERVAL_S = 2
_START_CLUSTER_HINT = "Start `dask scheduler` and `dask worker ADDRESS --nthreads 1`."


class DaskBackend:
    """Submits tasks to the scheduler at `address`. Dask retries a task if its worker dies.

    Raises:
        InputError: Dask is not installed, no scheduler responds, or a worker is misconfigured.
        WorkerKilledError: The cluster has no workers.
    """

    is_local = False

    def __init__(self, address: str) -> None:
        try:
            from distributed import KilledWorker
        except ImportError:
            raise InputError(
                "requires Dask. Install Cygnet with its `cluster` extra.", parameter="scheduler"
            ) from None
        self.worker_killed_error: type[Exception] = KilledWorker
        self._address = address
        self._lock = threading.Lock()
        self._verified_workers: set[str] = set()
        self._verify_cluster()
        self.worker_count = len(self._verified_workers)
        self._executor = _get_client(address).get_executor(pure=False)

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = self._executor.submit(task)
        return future

    def check_workers(self) -> None:
        """Verify the cluster again if `_CHECK_INTERVAL_S` has passed since the last check."""
        with self._lock:
            if time.monotonic() > self._last_check_s + _CHECK_INTERVAL_S:
                self._verify_cluster()

    def kill_workers(self) -> None:
        """Do nothing, because this process does not own the cluster's workers."""

    def _verify_cluster(self) -> None:
        """Check that there are workers, each with one thread and this process's code version."""
        client = self._connect()
        try:
            # `wait_for_workers` ignores a worker that Dask has paused to limit its memory.
            if not client.nthreads():
                client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
            thread_count_by_worker = client.nthreads()
        except OSError, ValueError:
            _get_client.cache_clear()
            raise WorkerKilledError(
                f"The Dask cluster at {self._address} has no workers. {_START_CLUSTER_HINT}"
            ) from None
        for worker, thread_count in thread_count_by_worker.items():
            # Threads would share torch's random state, which would change the trained weights.
            if thread_count != 1:
                raise InputError(
                    f"expected 1 thread per worker, but {worker} has {thread_count}. Use "
                    "`dask worker ADDRESS --nthreads 1 --nworkers COUNT`.",
                    parameter="scheduler",
                )
        if new_workers := sorted(thread_count_by_worker.keys() - self._verified_workers):
            _verify_code_versions(client, new_workers)
            self._verified_workers.update(new_workers)
        self._last_check_s = time.monotonic()

    def _connect(self) -> Any:
        """Return a running client of the scheduler."""
        try:
            client = _get_client(self._address)
            if client.status == "running":
                return client
        except OSError, ValueError:
            pass
        _get_client.cache_clear()
        if self._verified_workers:
            raise WorkerKilledError(f"Lost the connection to the Dask cluster at {self._address}.")
        raise InputError(
            f"no Dask scheduler responds at {self._address}. {_START_CLUSTER_HINT}",
            parameter="scheduler",
        )


def _verify_code_versions(client: Any, workers: list[str]) -> None:
    """Raise `InputError` unless all `workers` have the same code and libraries as this process."""
    version_by_worker = client.run(compute_code_version, workers=workers, on_error="return")
    for worker, version in version_by_worker.items():
        if version == compute_code_version():
            continue
        # A worker without Cygnet returns an exception instead of a version.
        if isinstance(version, str):
            error_description = "has another version of Cygnet or of a library"
        else:
            error_description = "cannot import Cygnet"
        raise InputError(
            f"the worker {worker} {error_description}. Install the same packages on every worker.",
            parameter="scheduler",
        )


@cache
def _get_client(address: str) -> Any:
    from distributed import Client

    return Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
