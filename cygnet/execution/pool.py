"""A pool that runs tasks in this process, in worker processes or on a cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol
from weakref import WeakSet

from cygnet.execution.memory import OUT_OF_MEMORY_MESSAGE, is_out_of_memory
from scenarios.errors import OutOfMemoryError, WorkerKilledError
from scenarios.messages import Message, Parameter

_WORKER_KILLED_MESSAGE = Message(
    t"A worker process was killed. If it ran out of memory, reduce {Parameter('workers')} or "
    t"users.count."
)
_POLL_INTERVAL_S = 0.1


class Backend(Protocol):
    """Runs a pool's tasks in other processes.

    Attributes:
        worker_count: The number of worker processes.
        is_local: Whether the workers share this machine's memory and file system.
        worker_killed_error: The exception with which a task fails if its worker dies.
    """

    worker_count: int
    is_local: bool
    worker_killed_error: type[Exception]

    def submit(self, task: Callable[[], Any]) -> Future[Any]: ...

    def check_workers(self) -> None:
        """Raise an exception if the pending tasks can never finish."""

    def kill_workers(self) -> None:
        """Stop the running tasks."""


class Pool:
    """Runs the tasks of all the threads of one command. The first failure stops every thread.

    If `backend` is None, tasks run in this process.
    """

    def __init__(self, backend: Backend | None) -> None:
        self.worker_count = backend.worker_count if backend else 1
        self.is_in_process = backend is None
        self.is_local = backend is None or backend.is_local
        self._backend = backend
        self._futures: WeakSet[Future[Any]] = WeakSet()
        self._first_error: BaseException | None = None
        self._lock = threading.Lock()

    def submit[Result](self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Submit `task`, and return a function that waits for its result."""
        if self._backend is None:
            return task
        with self._lock:
            self.raise_if_failed()
            future = self._backend.submit(task)
            self._futures.add(future)
        return partial(wait_for_result, future, self._backend.check_workers)

    def raise_if_failed(self) -> None:
        """Raise the first error of any thread, if there has been one."""
        if self._first_error:
            raise self._first_error

    @contextmanager
    def stop_on_failure(self) -> Iterator[None]:
        """Cancel all tasks if the block raises an exception.

        The cancellation causes secondary errors in other threads. Each thread raises the first
        error instead, so that the caller always gets the root cause.

        Raises:
            WorkerKilledError: A worker process died.
            OutOfMemoryError: An allocation failed.
        """
        try:
            yield
        except BaseException as error:
            with self._lock:
                if not self._first_error:
                    self._first_error = self._translate_error(error)
                    self._cancel_tasks()
            raise self._first_error from self._first_error.__cause__

    def _translate_error(self, error: BaseException) -> BaseException:
        if self._backend and isinstance(error, self._backend.worker_killed_error | CancelledError):
            return WorkerKilledError(_WORKER_KILLED_MESSAGE)
        if is_out_of_memory(error):
            return OutOfMemoryError(OUT_OF_MEMORY_MESSAGE)
        return error

    def _cancel_tasks(self) -> None:
        if self._backend:
            self._backend.kill_workers()
        for future in list(self._futures):
            future.cancel()


def wait_for_result[Result](
    future: Future[Result], on_poll: Callable[[], None] = lambda: None
) -> Result:
    """Return the result of `future`, and call `on_poll` regularly until it is available.

    This polls because, on some systems, Ctrl-C cannot interrupt a wait that has no timeout.
    """
    while not future.done():
        on_poll()
        with suppress(TimeoutError):
            future.exception(timeout=_POLL_INTERVAL_S)
    return future.result()
