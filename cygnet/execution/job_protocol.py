"""The messages that a `JobQueue` and its job server exchange, and the pipe that carries them.

The pipe is a `multiprocessing.Pipe`, which has no listening socket, so only these two processes can
write the pickles that they read. The server is not a `multiprocessing.Process`, because that would
import the parent's main module, which under Streamlit is the page script.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any

from scenarios.messages import Message

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection


@dataclass(frozen=True)
class StartRequest:
    """Call the function `task` with `arguments`, after all earlier jobs have finished."""

    job_id: str
    task: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class CancelRequest:
    """Interrupt the job if it is running, or skip it if it is waiting."""

    job_id: str


@dataclass(frozen=True)
class JobStarted:
    """The server has called the job's task."""

    job_id: str


@dataclass(frozen=True)
class JobProgressed:
    """`stage` has finished `done_count` of its `total_count` steps."""

    job_id: str
    stage: str
    done_count: int
    total_count: int


@dataclass(frozen=True)
class ProvisionalTextReported:
    """The task has provisional results to show while it continues."""

    job_id: str
    text: str


@dataclass(frozen=True)
class JobSucceeded:
    """The task returned `result`."""

    job_id: str
    result: object


@dataclass(frozen=True)
class JobFailed:
    """The task raised an exception with the message `error`."""

    job_id: str
    error: Message


type JobRequest = StartRequest | CancelRequest
type JobEvent = JobStarted | JobProgressed | ProvisionalTextReported | JobSucceeded | JobFailed
type ClientConnection = Connection[JobRequest, JobEvent]
type ServerConnection = Connection[JobEvent, JobRequest]


def spawn_connected_process(command: list[str]) -> tuple[subprocess.Popen[bytes], ClientConnection]:
    """Start `command`, and return the process and this end of a pipe to it.

    The handle of the other end is appended to `command`, for `open_inherited_connection`.
    """
    parent_connection, child_connection = Pipe()
    with child_connection:
        handle = child_connection.fileno()
        command = [*command, str(handle)]
        if sys.platform == "win32":
            os.set_handle_inheritable(handle, True)
            startup_info = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, startupinfo=startup_info)
        else:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[handle])
    return process, parent_connection


def open_inherited_connection(handle: int) -> ServerConnection:
    """Return the child's end of the pipe that `spawn_connected_process` created.

    The child's own subprocesses do not inherit it, so the pipe closes as soon as the child dies.
    """
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
    else:
        os.set_inheritable(handle, False)
    return Connection(handle)
