"""Measure the wall-clock time of the commands and of the Python API.

Usage:
    python benchmarks/speed.py commands  # Each command, at two sizes that differ tenfold.
    python benchmarks/speed.py calls     # Each call on a stored run, at two such sizes.

The results go to the directory in the environment variable SPEED_FOLDER, or else to a temporary
directory.
"""

import os
import sys
import tempfile
import timeit
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from common import print_machine_info, print_table, time_command

import cygnet

SCENARIO_ARGUMENTS = "quick --seed 31 --replicates 1 --set users.count={user_count}"
COMMAND_TEMPLATES = {
    "run": f"run {SCENARIO_ARGUMENTS} --log {{user_count}}.parquet",
    "replay": "replay quick --set fleet.gpus=6",
    "show": "show quick --by scene --control swan",
    "export": "export quick --arm meta",
    "sweep": f"sweep {SCENARIO_ARGUMENTS}",
    "sweep --vary": f"sweep {SCENARIO_ARGUMENTS} --vary fleet.gpus=4,8",
    "power": f"power {SCENARIO_ARGUMENTS}",
    "diagnose": "diagnose quick --seed 31",
    "analyze": "analyze {user_count}.parquet --control ple",
    "calibrate": "calibrate {user_count}.parquet --to {user_count}.yaml",
    "evaluate": "evaluate {user_count}.parquet --models dnn",
}
"""The commands run in this order, because later ones read the run and the log of the first."""
API_CALLS = (
    "cygnet.open_run(run.path)",
    "run.sessions",
    "run.against('oracle')",
    "run.only('network', 'weak')",
    "run.breakdown('clicks_per_user', 'scene')",
    "run.breakdown(by='cumulative')",
    "run.who_waits()",
    "run.to_html()",
    "cygnet.compare(run, run)",
)


def time_all_commands(user_count: int) -> list[str]:
    """Return the time of each of `COMMAND_TEMPLATES`, as text."""
    return [
        f"{time_command(template.format(user_count=user_count)).total_s:.1f} s"
        for template in COMMAND_TEMPLATES.values()
    ]


def run_commands_benchmark() -> None:
    """Print the time of each command with 2,000 and with 20,000 users."""
    time_all_commands(1_000)  # This fills the model cache, and compiles the numba loops.
    labels = [f"`{name}`" for name in COMMAND_TEMPLATES]
    rows = zip(labels, time_all_commands(2_000), time_all_commands(20_000), strict=True)
    print_table(("Command", "2,000 users", "20,000 users"), rows)


def time_api_call(statement: str, run_path: Path) -> str:
    """Return the shorter of two times of `statement`, as text. Each has a newly opened `run`."""
    setup = f"run = cygnet.open_run({str(run_path)!r})"
    times_s = timeit.repeat(statement, setup, repeat=2, number=1, globals={"cygnet": cygnet})
    return f"{min(times_s):.2f} s"


def run_api_benchmark() -> None:
    """Print the time of each of `API_CALLS` on runs of 20,000 and 200,000 users."""
    arms = {name: {"cloud": name} for name in ("default", "random", "oracle")}
    run_paths = [
        cygnet.run({"arms": arms, "users": {"count": user_count}}, seed=31, replicates=1).path
        for user_count in (20_000, 200_000)
    ]
    rows = (
        (f"`{statement}`", *(time_api_call(statement, path) for path in run_paths))
        for statement in API_CALLS
    )
    print_table(("Call", "20,000 users", "200,000 users"), rows)


BENCHMARKS: dict[str, Callable[[], None]] = {
    "commands": run_commands_benchmark,
    "calls": run_api_benchmark,
}

if __name__ == "__main__":
    print_machine_info()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        chdir(os.environ.get("SPEED_FOLDER", temporary_directory)),
    ):
        BENCHMARKS[sys.argv[1]]()
