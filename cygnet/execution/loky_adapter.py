"""The only module that uses loky's private API. pyproject.toml bounds loky's version for it.

If a worker dies while it sends a result, loky waits forever for the rest of the message. The
public API can neither detect that state nor end the wait.
"""

from typing import Any


class LokyAdapter:
    """Gives access to the worker processes and the pipes of a loky `executor`."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor
        # The executor drops these references when it shuts down.
        self._process_by_pid = executor._processes
        self._task_reader = executor._call_queue._reader
        self._result_writer = executor._result_queue._writer

    def has_failed_worker(self) -> bool:
        """Return whether any worker process has exited with a non-zero code."""
        return any(process.exitcode for process in list(self._process_by_pid.values()))

    def kill_workers(self) -> None:
        """Terminate the workers and shut the executor down, even during a partial message."""
        self._result_writer.close()  # The reader gets EOF only after every writer has closed.
        for process in list(self._process_by_pid.values()):
            process.terminate()
        self._executor.shutdown(kill_workers=True)
        self._task_reader.close()  # This releases a thread that is blocked sending a task.
