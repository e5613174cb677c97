"""The process that runs the jobs of a `JobQueue`.

Usage: python -m cygnet.execution.job_server TASK_MODULE low|normal PIPE_HANDLE
"""

import _thread
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue

import psutil

from cygnet.execution.job_protocol import (
    CancelRequest,
    JobEvent,
    JobFailed,
    JobProgressed,
    JobStarted,
    JobSucceeded,
    ProvisionalTextReported,
    ServerConnection,
    StartRequest,
    open_inherited_connection,
)
from cygnet.execution.process import configure_gc
from scenarios.errors import CygnetError
from scenarios.messages import Message

_LOW_PRIORITY_NICENESS = 10


class JobServer:
    """Runs one job at a time on the main thread, where a `KeyboardInterrupt` can cancel it.

    Two other threads receive and send the messages, so an interrupt never truncates one.
    """

    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection
        self._pending_requests: SimpleQueue[StartRequest | None] = SimpleQueue()
        self._pickled_events: SimpleQueue[bytes] = SimpleQueue()
        self._cancelled_job_ids: set[str] = set()
        self._running_job_id: str | None = None
        self._is_disconnected = False

    def serve(self, task_module: str) -> None:
        """Run jobs with the `TASKS` of `task_module`, until the parent's end of the pipe closes."""
        signal.signal(signal.SIGINT, self._handle_interrupt)
        threading.Thread(target=self._receive_requests, daemon=True).start()
        threading.Thread(target=self._send_events, daemon=True).start()
        tasks = import_module(task_module).TASKS
        while request := self._pending_requests.get():
            with suppress(KeyboardInterrupt):
                # The id is set before the check, so that no cancellation falls between the two.
                self._running_job_id = request.job_id
                if not self._is_cancelled(request.job_id):
                    self._run_job(request, tasks)
                self._running_job_id = None

    def _run_job(self, request: StartRequest, tasks: dict[str, Callable[..., object]]) -> None:
        job_id = request.job_id

        def report_progress(stage: str, done_count: int, total_count: int) -> None:
            self._enqueue_event(JobProgressed(job_id, stage, done_count, total_count))

        def report_provisional_text(text: str) -> None:
            self._enqueue_event(ProvisionalTextReported(job_id, text))

        self._enqueue_event(JobStarted(job_id))
        try:
            result = tasks[request.task](
                **request.arguments, progress=report_progress, provisional=report_provisional_text
            )
            self._enqueue_event(JobSucceeded(job_id, result))
        except CygnetError as error:
            self._enqueue_event(JobFailed(job_id, error.message))
        except Exception as error:
            traceback.print_exc()
            self._enqueue_event(JobFailed(job_id, Message(str(error) or type(error).__name__)))

    def _is_cancelled(self, job_id: str) -> bool:
        return self._is_disconnected or job_id in self._cancelled_job_ids

    def _handle_interrupt(self, *_: object) -> None:
        """Interrupt the running job, once, if it is cancelled. Ctrl-C is left to the parent."""
        if self._running_job_id and self._is_cancelled(self._running_job_id):
            self._running_job_id = None
            raise KeyboardInterrupt

    def _receive_requests(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    request = self._connection.recv()
                    if isinstance(request, CancelRequest):
                        self._cancelled_job_ids.add(request.job_id)
                        _thread.interrupt_main()
                    else:
                        self._pending_requests.put(request)
        finally:
            self._is_disconnected = True
            self._pending_requests.put(None)
            _thread.interrupt_main()

    def _enqueue_event(self, event: JobEvent) -> None:
        """Pickle on the caller's thread, so that a result that cannot be pickled fails its job."""
        self._pickled_events.put(pickle.dumps(event))

    def _send_events(self) -> None:
        with suppress(OSError):  # The parent has exited, which `_receive_requests` handles.
            while True:
                self._connection.send_bytes(self._pickled_events.get())


def _set_low_priority() -> None:
    priority = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _LOW_PRIORITY_NICENESS)
    with suppress(psutil.AccessDenied):  # The priority is already lower.
        psutil.Process().nice(priority)


def main() -> None:
    task_module, priority, pipe_handle = sys.argv[1:]
    configure_gc()
    if priority == "low":
        _set_low_priority()
    JobServer(open_inherited_connection(int(pipe_handle))).serve(task_module)


if __name__ == "__main__":
    main()
