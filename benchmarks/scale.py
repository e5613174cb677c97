"""Measure how the commands scale with users, days, scenes, arms and workers.

Usage: python benchmarks/scale.py [growth] [million] [workers] [cliffs]
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import ResourceUsage, measure_cygnet_command, print_machine_info, print_table
from distributed import LocalCluster

# The constants below are arguments of `--set`.
TRAINED_ARMS = "arms={swan: {cloud: swan}, meta: {cloud: swan, policy: meta}}"
HEURISTIC_ARMS = "arms={default: {cloud: default}, random: {cloud: random}}"
TENFOLD_CHANGES = {"users": "users.count=100000", "days": "days=70", "scenes": "scenes.per_day=70"}
LABEL_BY_ARMS = {TRAINED_ARMS: "SwAN and `meta`", HEURISTIC_ARMS: "No trained model"}


def measure_launch(command: str, *changes: str, options: tuple[str, ...] = ()) -> ResourceUsage:
    """Measure `command` on one replicate of `launch`, with each of `changes` passed to `--set`."""
    set_arguments = [argument for change in changes for argument in ("--set", change)]
    return measure_cygnet_command(command, "launch", "--replicates", 1, *set_arguments, *options)


def fill_model_cache(command: str, *changes: str) -> None:
    """Train the models that `measure_launch` needs, by running it at a tiny size."""
    measure_launch(command, *changes, "users.count=10", "days=1")


def run_growth_benchmark() -> None:
    """Print the time of a run with ten times the users, the days or the scenes."""
    rows = []
    for arms, label in LABEL_BY_ARMS.items():
        fill_model_cache("run", arms)
        fill_model_cache("run", arms, TENFOLD_CHANGES["scenes"])
        baseline_s = measure_launch("run", arms).wall_time_s
        times_s = [
            measure_launch("run", arms, change).wall_time_s for change in TENFOLD_CHANGES.values()
        ]
        cells = (f"{time_s:.1f} s, {time_s / baseline_s:.1f}×" for time_s in times_s)
        rows.append((label, f"{baseline_s:.1f} s", *cells))
    headers = (f"10× the {dimension}" for dimension in TENFOLD_CHANGES)
    print_table(("Arms", "Size of `launch`", *headers), rows)


def measure_million_users(
    arms: str, day_count: int, workers_label: str, *options: str
) -> tuple[object, ...]:
    """Return a table row for one run. Its hash shows that results do not depend on the workers."""
    store = Path(workers_label)
    changes = (arms, "users.count=1000000", f"days={day_count}")
    usage = measure_launch("run", *changes, options=(*options, f"--out={store}"))
    run_directory = max(store.glob("launch-*"), key=os.path.getmtime)
    digest = hashlib.sha256()
    for path in sorted(run_directory.glob("*.parquet")):
        digest.update(path.read_bytes())
    return LABEL_BY_ARMS[arms], day_count, workers_label, usage, digest.hexdigest()[:8]


def iter_million_user_rows() -> Iterator[tuple[object, ...]]:
    for arms, day_count in ((HEURISTIC_ARMS, 7), (TRAINED_ARMS, 1)):
        fill_model_cache("run", arms)
        yield measure_million_users(arms, day_count, "2", "--workers=2")
        yield measure_million_users(arms, day_count, "1", "--workers=1")
        with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
            scheduler_option = f"--scheduler={cluster.scheduler_address}"
            yield measure_million_users(arms, day_count, "Dask", scheduler_option)
    yield measure_million_users(TRAINED_ARMS, 7, "2", "--workers=2")
    yield measure_million_users(
        HEURISTIC_ARMS, 7, "2, with --log", "--workers=2", "--log=log.parquet"
    )


def run_million_users_benchmark() -> None:
    """Print the time and the memory of a million users, with each kind of worker."""
    header = ("A million users", "Days", "Workers", "Time and memory", "Hash of the tables")
    print_table(header, iter_million_user_rows())


def run_workers_benchmark() -> None:
    """Print the time of a sweep on one worker and on two."""
    fill_model_cache("sweep")
    rows = []
    for user_count in (10_000, 50_000):
        change = f"users.count={user_count}"
        serial_s, parallel_s = (
            measure_launch("sweep", change, options=(f"--workers={worker_count}",)).wall_time_s
            for worker_count in (1, 2)
        )
        speedup = f"{serial_s / parallel_s:.2f}×"
        rows.append((f"{user_count:,} users", f"{serial_s:.1f} s", f"{parallel_s:.1f} s", speedup))
    print_table(("`cygnet sweep launch`", "One worker", "Two workers", "Speed-up"), rows)


def format_identical_arms(arm_count: int) -> str:
    """Return the argument of `--set` for `arm_count` arms with the default ranker."""
    arms = ", ".join(f"a{index}: {{cloud: default}}" for index in range(arm_count))
    return f"arms={{{arms}}}"


def write_wide_log(path: str) -> None:
    """Write a log of 3 million rows, with 50 arms and 20,000 scenes."""
    rng = np.random.default_rng(0)
    row_count = 3_000_000
    user = rng.integers(300_000, size=row_count)
    columns = {
        "user": user,
        "arm": user % 50,
        "scene": rng.integers(20_000, size=row_count),
        "click": rng.random(row_count) < 0.1,
    }
    pd.DataFrame(columns).to_parquet(path)


def run_limits_benchmark() -> None:
    """Print the time and the memory of inputs that are near the size limits."""
    write_wide_log("wide.parquet")
    fill_model_cache("run", HEURISTIC_ARMS)
    many_scene_changes = ("scenes.evergreen=1000", "scenes.pool_size=5000", "users.count=1000")
    measurements = {
        "`power`, 10,000 users": partial(measure_launch, "power", HEURISTIC_ARMS),
        "`power`, 100,000 users": partial(
            measure_launch, "power", HEURISTIC_ARMS, TENFOLD_CHANGES["users"]
        ),
        "50 arms, 1,000 scenes, pools of 5,000, 1,000 users": partial(
            measure_launch, "run", format_identical_arms(50), *many_scene_changes
        ),
        "365 days, 20 users, 5 arms": partial(
            measure_launch, "run", format_identical_arms(5), "days=365", "users.count=20"
        ),
        "`analyze`, 3 million rows, 50 arms, 20,000 scenes": partial(
            measure_cygnet_command, "analyze", "wide.parquet", "--control=0"
        ),
        "`show` of that run": partial(measure_cygnet_command, "show", "wide"),
    }
    rows = ((label, measure_usage()) for label, measure_usage in measurements.items())
    print_table(("At the limits", "Time and memory"), rows)


BENCHMARKS = {
    "growth": run_growth_benchmark,
    "million": run_million_users_benchmark,
    "workers": run_workers_benchmark,
    "cliffs": run_limits_benchmark,
}

if __name__ == "__main__":
    print_machine_info()
    with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name]()
