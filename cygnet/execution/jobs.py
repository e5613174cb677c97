"""Run long jobs in a separate process, so that they outlive the request that started them."""

import json
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from cygnet.display.progress import ProgressState
from cygnet.execution.job_protocol import (
    CancelRequest,
    ClientConnection,
    JobEvent,
    JobFailed,
    JobProgressed,
    JobRequest,
    JobStarted,
    JobSucceeded,
    ProvisionalTextReported,
    StartRequest,
    spawn_connected_process,
)
from scenarios.errors import WorkerKilledError
from scenarios.messages import Message

JobState = Literal["waiting", "running", "done", "failed", "cancelled"]


@dataclass(eq=False)
class Job:
    """One call of a task. Its queue updates the attributes from a background thread.

    Attributes:
        title: The job's name on screen.
        task: A key of `TASKS` in the queue's task module.
        arguments: The task's keyword arguments.
        owners: The ids of the clients that are waiting for the result.
        progress: The task's stages, its share done and its time left.
        provisional_text: The task's latest provisional results.
        result: The task's return value, once `state` is "done".
        error: The cause, once `state` is "failed".
    """

    title: str
    task: str
    arguments: dict[str, Any]
    owners: set[str] = field(default_factory=set)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: JobState = "waiting"
    progress: ProgressState = field(default_factory=ProgressState)
    provisional_text: str = ""
    result: Any = None
    error: Message | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def deduplication_key(self) -> str:
        return json.dumps([self.task, self.arguments], default=str)

    def apply_event(self, event: JobEvent) -> None:
        """Update the job. `state` is set last, because other threads read it without a lock."""
        match event:
            case JobStarted():
                self.state = "running"
            case JobProgressed():
                self.progress = self.progress.with_counts(
                    event.stage, event.done_count, event.total_count
                )
            case ProvisionalTextReported():
                self.provisional_text = event.text
            case JobSucceeded():
                self.result = event.result
                self.state = "done"
            case JobFailed():
                self.error = event.error
                self.state = "failed"


class JobQueue:
    """Runs jobs in order in one server process, which keeps its imports and workers between them.

    Submissions with the same task and arguments share one job. The server starts with the first
    job, is replaced if it dies, and exits when this process does.

    Args:
        task_module: The name of the module whose `TASKS` maps task names to functions. Each is
            called with the job's arguments, and with the callbacks `progress` and `provisional`.
        is_low_priority: Whether the server and its workers run at a low CPU priority.
    """

    def __init__(self, task_module: str, is_low_priority: bool = False) -> None:
        # -P keeps the working directory off sys.path, where it could shadow Cygnet's packages.
        server_command = [sys.executable, "-P", "-m", "cygnet.execution.job_server"]
        self._command = [*server_command, task_module, "low" if is_low_priority else "normal"]
        self._jobs_by_key: dict[str, Job] = {}
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._connection: ClientConnection | None = None

    @property
    def pid(self) -> int | None:
        """The server's process id, or None if no server is running."""
        process = self._process
        return process.pid if process else None

    @property
    def jobs(self) -> list[Job]:
        """All jobs that were not cancelled, in the order of submission."""
        with self._lock:
            return list(self._jobs_by_key.values())

    def submit(self, requested: Job, owner: str, restart_if_finished: bool = False) -> Job:
        """Add `owner` to the job with the task and arguments of `requested`, and return that job.

        A new job is queued if there is none, or if `restart_if_finished` and it is done or failed.
        """
        key = requested.deduplication_key
        with self._lock:
            job = self._jobs_by_key.get(key)
            if job is None or (restart_if_finished and not job.is_active):
                job = Job(requested.title, requested.task, requested.arguments)
                self._send_request(StartRequest(job.id, job.task, job.arguments))
                self._jobs_by_key.pop(key, None)  # A restarted job moves to the end of the queue.
                self._jobs_by_key[key] = job
            job.owners.add(owner)
            return job

    def release(self, job: Job, owner: str) -> None:
        """Remove `owner` from `job`, and cancel the job if it is active and has no other owner."""
        with self._lock:
            job.owners.discard(owner)
            is_queued = self._jobs_by_key.get(job.deduplication_key) is job
            if is_queued and job.is_active and not job.owners:
                job.state = "cancelled"
                del self._jobs_by_key[job.deduplication_key]
                self._send_request(CancelRequest(job.id))

    def count_jobs_ahead(self, job: Job) -> int:
        earlier_jobs = takewhile(lambda other: other is not job, self.jobs)
        return sum(other.is_active for other in earlier_jobs)

    def _send_request(self, request: JobRequest) -> None:
        """Send `request`, starting a server if there is none. The caller holds the lock."""
        if self._connection is None:
            self._process, self._connection = spawn_connected_process(self._command)
            arguments = (self._process, self._connection)
            threading.Thread(target=self._receive_events, args=arguments, daemon=True).start()
        with suppress(OSError):  # The server has died, which `_receive_events` reports.
            self._connection.send(request)

    def _receive_events(
        self, process: subprocess.Popen[bytes], connection: ClientConnection
    ) -> None:
        """Apply the server's events until it dies, and then fail the jobs that are still active."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._dispatch_event(connection.recv())
        finally:
            self._handle_disconnection(connection)
            process.wait()

    def _dispatch_event(self, event: JobEvent) -> None:
        with self._lock:
            for job in self._jobs_by_key.values():
                if job.id == event.job_id and job.is_active:
                    job.apply_event(event)

    def _handle_disconnection(self, connection: ClientConnection) -> None:
        error = WorkerKilledError(
            "The job's process was killed, possibly because the machine ran out of memory."
        )
        with self._lock:
            connection.close()
            self._process = self._connection = None
            for job in self._jobs_by_key.values():
                if job.is_active:
                    job.apply_event(JobFailed(job.id, error.message))
