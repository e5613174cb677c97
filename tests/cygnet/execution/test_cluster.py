"""Tests of runs on a Dask cluster, whose scheduler and workers listen on the loopback address."""

import os
import subprocess
import sys
import time

import pandas as pd
import pytest
from distributed import Client, LocalCluster, Status

import cygnet
from cygnet.execution.cluster import DaskBackend


@pytest.fixture
def start_cluster(tmp_path):
    """Return a function that starts workers, and returns the address and the worker processes.

    The workers use another cache directory, so they cannot read the model cache.
    """
    workers = []
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp"
    ) as cluster:

        def start_workers(worker_count):
            command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
            command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            command.append("--dashboard-address=127.0.0.1:0")
            environment = os.environ | {"CYGNET_CACHE": str(tmp_path / "worker-cache")}
            for _ in range(worker_count):
                workers.append(subprocess.Popen(command, env=environment, cwd=tmp_path))
            with Client(cluster, set_as_default=False) as client:
                client.wait_for_workers(worker_count, timeout=60)
            return cluster.scheduler_address, workers

        yield start_workers
        for worker in workers:
            worker.kill()
            worker.wait()


def test_cluster_reproduces_a_local_run_after_losing_a_worker(start_cluster, small_run, tmp_path):
    address, workers = start_cluster(2)

    def kill_first_worker(stage, completed_count, total_count):
        if stage == "Simulating the test" and completed_count == 1:
            workers[0].kill()

    run = cygnet.run(
        small_run.scenario, out=tmp_path, scheduler=address, progress=kill_first_worker
    )
    assert workers[0].poll() is not None
    assert run.report == small_run.report
    pd.testing.assert_frame_equal(run.sessions, small_run.sessions)


def test_invalid_scheduler_address_is_rejected(tmp_path):
    with pytest.raises(cygnet.InputError, match="no Dask scheduler") as exception_info:
        cygnet.run("quick", out=tmp_path, scheduler="nonsense://127.0.0.1")
    assert exception_info.value.parameter == "scheduler"


def test_losing_all_workers_raises_worker_killed_error(start_cluster, tmp_path, monkeypatch):
    address, (worker,) = start_cluster(1)
    monkeypatch.setattr("cygnet.execution.cluster._WORKER_TIMEOUT_S", 1)
    with pytest.raises(cygnet.WorkerKilledError, match="has no workers"):
        cygnet.run("quick", out=tmp_path, scheduler=address, progress=lambda *_: worker.kill())


def test_worker_without_cygnet_is_rejected(start_cluster, tmp_path):
    (tmp_path / "cygnet.py").write_text("raise ModuleNotFoundError(name='cygnet')")
    address, _ = start_cluster(1)
    with pytest.raises(cygnet.InputError, match="cannot import Cygnet"):
        cygnet.run("quick", out=tmp_path, scheduler=address)


def test_paused_worker_is_not_lost(start_cluster, monkeypatch):
    address, _ = start_cluster(1)
    monkeypatch.setattr("cygnet.execution.cluster._WORKER_TIMEOUT_S", 0.2)

    def pause_worker(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False  # Otherwise Dask resumes it.
        dask_worker.status = Status.paused

    with Client(address, set_as_default=False) as client:
        client.run(pause_worker)
        while all(
            info["status"] != "paused" for info in client.scheduler_info()["workers"].values()
        ):
            time.sleep(0.05)
        assert DaskBackend(address).worker_count == 1
