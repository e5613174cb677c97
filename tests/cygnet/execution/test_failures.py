"""Tests of killed processes, interrupts, full disks, memory limits and concurrent runs."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pandas as pd
import psutil
import pytest

import cygnet
from cygnet.execution.progress import list_active_runs
from cygnet.execution.workers import Workers
from cygnet.store.lookup import list_run_directories

TINY_SCENARIO = {
    "replicates": 1,
    "days": 1,
    "users": {"count": 50},
    "arms": {"a": {"cloud": "default"}},
}
LONG_RUN_CHANGES = {"users.count": 10**6, "engine.shard_users": 2_000, "cuped_days": 0}
requires_posix = pytest.mark.skipif(os.name != "posix", reason="the test itself needs POSIX")


@pytest.fixture
def store(tmp_path):
    """Yield a store with one finished run, and then check that it holds only that run, intact."""
    store_directory = tmp_path / "runs"
    finished_run = cygnet.run(TINY_SCENARIO, out=store_directory, workers=1)
    yield store_directory
    assert list_run_directories(store_directory) == [finished_run.path]
    assert cygnet.open_run(finished_run.path).sessions.equals(finished_run.sessions)
    assert list_active_runs(store_directory) == []


def launch_cli_until_stage(store, stage_prefix, *arguments):
    """Start a command, and return its process and its descendants once it reaches a stage."""
    command = [sys.executable, "-m", "cygnet", *map(str, arguments)]
    command += ["--workers=2", f"--out={store}"]
    # A shell's background job ignores SIGINT, and the child would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, previous_handler)
    assert any(line.startswith(stage_prefix) for line in process.stderr)
    return process, process.children(recursive=True)


def assert_processes_exit(processes):
    def list_running_processes():
        return [
            process
            for process in processes
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        ]

    deadline = time.monotonic() + 60
    while list_running_processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(processes) >= 2
    assert not list_running_processes()


def list_worker_processes():
    """Return the loky workers that this process has started."""
    return [
        process
        for process in psutil.process_iter(["ppid", "cmdline"], ad_value=[])  # A zombie has none.
        if process.info["ppid"] == os.getpid() and "popen_loky" in " ".join(process.info["cmdline"])
    ]


@pytest.mark.slow
def test_killed_run_leaves_no_workers_and_a_retry_reuses_its_models(
    small_run, store, tmp_path, monkeypatch
):
    monkeypatch.setenv("CYGNET_CACHE", str(tmp_path / "empty"))
    process, children = launch_cli_until_stage(
        store, "Simulating the randomized", "replay", small_run.path
    )
    process.kill()
    process.communicate(timeout=60)
    assert_processes_exit(children)

    stages = []
    retried_run = cygnet.replay(
        small_run, out=tmp_path, workers=1, progress=lambda stage, *_: stages.append(stage)
    )
    assert not [stage for stage in stages if "model swan" in stage or "device model" in stage]
    assert "Training the uplift model for swan" in stages
    # A seed gives the same result with an empty cache and another number of workers.
    assert retried_run.with_report_fields(changes=None).report == small_run.report
    pd.testing.assert_frame_equal(retried_run.sessions, small_run.sessions)


@requires_posix
def test_ctrl_c_stops_all_processes_without_a_traceback(store):
    set_flags = [f"--set={key}={value}" for key, value in LONG_RUN_CHANGES.items()]
    arguments = ["replay", *list_run_directories(store), *set_flags, f"--log={store / 'log.csv'}"]
    process, children = launch_cli_until_stage(store, "Simulating the test (shards 3", *arguments)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert "Traceback" not in stderr
    assert process.returncode == 130
    assert_processes_exit(children)
    assert len([path for path in store.iterdir() if path.name != ".running"]) == 1


def test_killed_worker_raises_worker_killed_error(store):
    killed_workers = []

    def kill_worker(stage, completed_count, total_count):
        if stage.startswith("Simulating the test") and completed_count == 1 and not killed_workers:
            killed_workers.append(list_worker_processes()[0])
            killed_workers[0].kill()

    with pytest.raises(cygnet.WorkerKilledError, match="A worker process was killed"):
        cygnet.run(TINY_SCENARIO, LONG_RUN_CHANGES, out=store, workers=2, progress=kill_worker)


@requires_posix
def test_worker_killed_while_sending_a_result_raises_and_the_next_pool_works():
    script = """
import multiprocessing.connection, os, time
import cygnet
from cygnet.execution.workers import Workers

def send_header_and_exit(connection, payload):
    connection._send(len(payload).to_bytes(4))
    os._exit(9)

def patch_connection():
    multiprocessing.connection.Connection._send_bytes = send_header_and_exit

try:
    Workers.start(2, accelerator="cpu").run_stage("", [lambda: time.sleep(600), patch_connection])
except cygnet.WorkerKilledError as error:
    print(error)
print(Workers.start(2, accelerator="cpu").run_stage("", [lambda: 7]))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert result.stdout.startswith("A worker process was killed.")
    assert result.stdout.splitlines()[1] == "[7]"
    assert result.stderr == ""


def test_kill_while_saving_leaves_only_a_partial_directory_that_is_cleaned_up(store):
    script = (
        "import json, os, pathlib, sys, cygnet; pathlib.Path.rename = lambda *_: os._exit(9); "
        "cygnet.run(json.loads(sys.argv[1]), out=sys.argv[2], workers=1)"
    )
    result = subprocess.run([sys.executable, "-c", script, json.dumps(TINY_SCENARIO), store])
    assert result.returncode == 9
    (partial_directory,) = store.glob(".cygnet-partial-*")
    os.utime(partial_directory, (0, 0))
    with pytest.raises(cygnet.InputError, match="no such file"):
        cygnet.analyze(store / "missing.csv", "a", out=store)
    assert not partial_directory.exists()


@requires_posix
@pytest.mark.parametrize("destination", ["runs", "log.csv", "cache"])
def test_full_disk_error_names_the_destination(destination, store, tmp_path, monkeypatch):
    import resource

    if destination == "cache":
        monkeypatch.setenv("CYGNET_CACHE", str(tmp_path / destination))
    log_path = tmp_path / destination if destination == "log.csv" else None
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)

    def set_file_size_limit(*_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, hard_limit))

    try:
        with pytest.raises(cygnet.InputError, match=f"{destination}: cannot write there"):
            cygnet.run(
                TINY_SCENARIO, log=log_path, out=store, workers=1, progress=set_file_size_limit
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert not [*tmp_path.rglob("*partial*"), *tmp_path.glob("*.csv")]


def test_unwritable_store_is_rejected_before_any_stage(tmp_path):
    (tmp_path / "file").touch()  # A file blocks the path even for root, unlike permissions.
    with pytest.raises(cygnet.InputError, match="Choose another directory with `out`"):
        cygnet.run(TINY_SCENARIO, out=tmp_path / "file" / "runs", progress=pytest.fail)


def test_second_run_reuses_the_worker_processes(tmp_path):
    def run_and_list_worker_pids():
        cygnet.run(TINY_SCENARIO, out=tmp_path, workers=2)
        return {worker.pid for worker in list_worker_processes()}

    first_pids = run_and_list_worker_pids()
    second_pids = run_and_list_worker_pids()
    assert second_pids
    assert second_pids <= first_pids


def test_concurrent_runs_get_separate_directories(tmp_path):
    with ThreadPoolExecutor(3) as executor:
        futures = [
            executor.submit(cygnet.run, TINY_SCENARIO, out=tmp_path, workers=2) for _ in range(3)
        ]
    runs = [future.result() for future in futures]
    assert len(list_run_directories(tmp_path)) == 3
    assert all(cygnet.open_run(run.path).report == runs[0].report for run in runs)


def test_script_without_main_guard_works_under_spawn_and_opens_no_socket(tmp_path):
    """As in a notebook, the plug-in's class exists only in `__main__`."""
    script = f"""
import multiprocessing, sys
multiprocessing.set_start_method("spawn")
socket_events = set()
sys.addaudithook(lambda event, _: event.startswith("socket.") and socket_events.add(event))
import cygnet, cygnet.plugins

class ItemIndexRanker(cygnet.plugins.CustomRanker):
    def score(self, request):
        return request.candidates * 1.0

changes = {{"arms.a.cloud": "plugin:index"}}
run = cygnet.run({TINY_SCENARIO}, changes, plugins={{"index": ItemIndexRanker}}, workers=2)
print(run.arms["users"].sum(), socket_events - {{"socket.gethostname"}})
"""
    (tmp_path / "script.py").write_text(script)
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "50 set()\n", result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are always Unicode")
def test_non_ascii_scenario_name_is_stored_under_an_ascii_locale(tmp_path):
    scenario_path = tmp_path / "scenario.yaml"
    scenario_path.write_text(json.dumps({**TINY_SCENARIO, "name": "Café sale"}))
    command = [sys.executable, "-m", "cygnet", "run", scenario_path]
    command += ["--workers=1", f"--out={tmp_path}"]
    subprocess.run(command, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}, check=True)
    (run_directory,) = list_run_directories(tmp_path)
    assert cygnet.open_run(run_directory).scenario.name == "Café sale"


@pytest.mark.parametrize(
    ("limit_bytes", "hint"), [(9e9, "Reduce training.warmup_users"), (25e9, "`workers=1`")]
)
def test_warmup_over_the_memory_limit_is_rejected_before_training(
    limit_bytes, hint, monkeypatch, tmp_path
):
    monkeypatch.setattr(
        "cygnet.execution.memory._get_memory_limits", lambda: (limit_bytes, limit_bytes)
    )
    changes = {"training.warmup_users": 200_000, "training.warmup_days": 25}
    stages = []

    def record_stage(stage, *_):
        stages.append(stage)

    with pytest.raises(cygnet.InputError, match=f"GB of memory.*{hint}"):
        cygnet.run("launch", changes, out=tmp_path, workers=2, progress=record_stage)
    assert not [stage for stage in stages if "Training" in stage]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_failed_allocation_raises_out_of_memory_error(library):
    with pytest.raises(cygnet.OutOfMemoryError, match="Out of memory"):
        Workers.start(workers=1).run_stage("", [lambda: import_module(library).empty(2**57)])
