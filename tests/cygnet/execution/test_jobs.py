"""Tests of `JobQueue` and its server process."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from cygnet.display.flags import render_with_flags
from cygnet.execution.jobs import Job, JobQueue

TIMEOUT_S = 60
TASK_MODULE_SOURCE = """
import os, sys, time

from scenarios.errors import InputError


def run_forever(progress, provisional, **_):
    progress("Looping", 1, 2)
    provisional("Partial result")
    while True:
        time.sleep(0.01)


def raise_input_error(**_):
    raise InputError("is invalid.", parameter="time_format")


def get_worker_pid(**_):
    import loky

    return loky.get_reusable_executor(1).submit(os.getpid).result()


TASKS = {
    "run_forever": run_forever,
    "raise_input_error": raise_input_error,
    "get_worker_pid": get_worker_pid,
    "get_pid": lambda **_: os.getpid(),
    "read_stdin": lambda **_: sys.stdin.read(),
    "return_unpicklable": lambda **_: (index for index in range(2)),
}
"""


@pytest.fixture
def create_queue(tmp_path, monkeypatch):
    """Return a function that creates a queue for the tasks above. Its server is killed later."""
    (tmp_path / "example_tasks.py").write_text(TASK_MODULE_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    queues = []

    def create_example_queue(**options):
        queues.append(JobQueue("example_tasks", **options))
        return queues[-1]

    yield create_example_queue
    for pid in filter(None, (queue.pid for queue in queues)):
        server = psutil.Process(pid)
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def queue(create_queue):
    return create_queue()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {TIMEOUT_S} s"
        time.sleep(0.02)


def run_job(queue, task):
    job = queue.submit(Job("Test", task, {}), "client", restart_if_finished=True)
    wait_until(lambda: not job.is_active)
    return job


def start_endless_job(queue):
    job = queue.submit(Job("Test", "run_forever", {}), "client")
    wait_until(lambda: job.provisional_text)
    return job


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_task_reads_an_empty_stdin(queue):
    job = run_job(queue, "read_stdin")
    assert (job.state, job.result) == ("done", "")


def test_running_job_reports_progress_and_provisional_text(queue):
    job = start_endless_job(queue)
    assert job.state == "running"
    assert job.progress.stages == {"Looping": (1, 2)}
    assert job.provisional_text == "Partial result"


def test_shared_job_is_cancelled_only_when_its_last_owner_releases_it(queue):
    job = queue.submit(Job("Test", "run_forever", {"index": 1}), "a")
    duplicate = queue.submit(Job("Test", "run_forever", {"index": 1}), "b")
    later_job = queue.submit(Job("Test", "run_forever", {"index": 2}), "c")
    assert duplicate is job
    queue.release(job, "a")
    assert (job.is_active, queue.count_jobs_ahead(later_job)) == (True, 1)
    queue.release(job, "b")
    assert (job.state, queue.count_jobs_ahead(later_job)) == ("cancelled", 0)


def test_releasing_an_unsubmitted_duplicate_keeps_the_queued_job(queue):
    job = start_endless_job(queue)
    queue.release(Job(job.title, job.task, job.arguments), "other client")
    assert queue.jobs == [job]


def test_cancellation_interrupts_the_job_and_keeps_the_server(queue):
    server_pid = run_job(queue, "get_pid").result
    queue.release(start_endless_job(queue), "client")
    assert run_job(queue, "get_pid").result == server_pid


def test_failed_job_keeps_the_parameter_of_its_message(queue):
    job = run_job(queue, "raise_input_error")
    assert job.state == "failed"
    assert render_with_flags(job.error) == "--time-format: is invalid."


def test_unpicklable_result_fails_only_its_job(queue):
    assert run_job(queue, "return_unpicklable").state == "failed"
    assert run_job(queue, "get_pid").state == "done"


def test_killed_server_fails_its_jobs_even_if_a_worker_survives(queue):
    worker = psutil.Process(run_job(queue, "get_worker_pid").result)
    server_pid = run_job(queue, "get_pid").result
    job = start_endless_job(queue)
    psutil.Process(server_pid).kill()
    wait_until(lambda: not job.is_active)
    with suppress(psutil.NoSuchProcess):
        worker.kill()
    assert job.state == "failed"
    assert "was killed" in str(job.error)
    assert run_job(queue, "get_pid").result not in (None, server_pid)


def test_server_exits_when_its_parent_is_killed(create_queue):
    script = (
        "import os, time; from cygnet.execution.jobs import Job, JobQueue\n"
        "queue = JobQueue('example_tasks')\n"
        "job = queue.submit(Job('Test', 'run_forever', {}), 'client')\n"
        "while job.state == 'waiting': time.sleep(0.02)\n"
        "print(queue.pid, flush=True); os._exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        server_pid = int(parent.stdout.readline())
    wait_until(lambda: has_exited(server_pid))


def test_server_does_not_import_from_the_working_directory(queue, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("psutil.py").write_text("raise ImportError('imported from the working directory')")
    assert run_job(queue, "get_pid").state == "done"


def test_low_priority_server_has_a_low_cpu_priority(create_queue):
    server_pid = run_job(create_queue(is_low_priority=True), "get_pid").result
    expected = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)
    assert psutil.Process(server_pid).nice() >= expected
