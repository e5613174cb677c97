"""Compare the speed and the results of `launch` with those of another checkout.

Usage: python benchmarks/versions.py CHECKOUT [DIRECTORY]

The other checkout is used only through its CLI. Each version starts with an empty cache, and the
two alternate. The runs and the caches go to DIRECTORY, or else to a temporary directory.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import CURRENT_CHECKOUT, CommandTiming, print_machine_info, print_table, time_command

SEED = 1_001
COMMANDS = {
    "Final verdict": f"run launch --seed {SEED}",
    "The default sweep": f"sweep launch --seed {SEED}",
    "A replay that changes one arm": "replay launch --set arms.meta.policy=random",
    "Another `users.count`": f"run launch --seed {SEED} --set users.count=12000",
}
"""These run in this order, so all but the first find models in the cache."""
HEADER = ("The other version", "This version")


class Version(NamedTuple):
    """A checkout, and the directory of its runs and its cache."""

    checkout: Path
    directory: Path

    def run_command(self, arguments: str) -> CommandTiming:
        self.directory.mkdir(exist_ok=True)
        os.environ["CYGNET_CACHE"] = str(self.directory / "cache")
        with chdir(self.directory):
            return time_command(f"{arguments} --json", self.checkout)


def format_time_row(label: str, other_s: float, current_s: float) -> tuple[str, ...]:
    return label, f"{other_s:.0f} s", f"{current_s:.0f} s", f"{current_s / other_s:.2f}"


def iter_time_rows(
    versions: list[Version], reports_by_label: dict[str, list[Any]]
) -> Iterator[tuple[str, ...]]:
    """Run `COMMANDS` and yield their times. Their JSON is added to `reports_by_label`."""
    for label, command in COMMANDS.items():
        timings = [version.run_command(command) for version in versions]
        if not reports_by_label:
            times_s = (timing.get_stderr_time_s("Provisional") for timing in timings)
            yield format_time_row("First result", *times_s)
        reports_by_label[label] = [json.loads(timing.stdout) for timing in timings]
        yield format_time_row(label, *(timing.total_s for timing in timings))


def format_lift(lift: dict[str, float]) -> str:
    return f"{lift['value']:+.2%} ± {50 * (lift['high'] - lift['low']):.2f}"


def iter_lift_rows(runs: list[Any], sweeps: list[Any]) -> Iterator[tuple[str, ...]]:
    """Yield the lifts in clicks per user that both versions report."""
    _, *arms = runs[0]["arms"]
    for arm in arms:
        lifts = (run["arms"][arm]["true_clicks_lift"] for run in runs)
        yield f"`{arm}` over the control", *map(format_lift, lifts)
    for arm in arms[1:]:
        lifts = (run["arms"][arm]["steps"]["clicks_per_user"] for run in runs)
        yield f"`{arm}` over the previous arm", *map(format_lift, lifts)
    gains = [{point["epsilon"]: point["gain"] for point in sweep["points"]} for sweep in sweeps]
    for epsilon in sorted(gains[0].keys() & gains[1].keys() - {0}):
        yield f"`paced` at ε = {epsilon}", *(format_lift(gain[epsilon]) for gain in gains)


def iter_ctr_rows(versions: list[Version], runs: list[Any]) -> Iterator[tuple[str, ...]]:
    """Yield each arm's change in true CTR: the mean, and each replicate's.

    The change includes sampling noise unless both versions chose the same number of users.
    """
    tables = []
    for version, run in zip(versions, runs, strict=True):
        values = pd.read_parquet(version.directory / run["run"] / "worlds.parquet")
        tables.append(values[values["by"] == "overall"].pivot(index="seed", columns="arm")["ctr"])
    for arm, changes in (tables[1] / tables[0] - 1).items():
        listing = ", ".join(f"{change:+.2%}" for change in changes)
        yield f"`{arm}`", f"{np.mean(changes):+.2%}", listing


def main(other_checkout: Path, directory: Path) -> None:
    os.environ["CYGNET_CACHE_ROLLOUTS"] = "1"
    versions = [
        Version(other_checkout, directory / "other"),
        Version(CURRENT_CHECKOUT, directory / "current"),
    ]
    for checkout, _ in versions:  # This compiles the numba loops, as an installation does once.
        Version(checkout, directory / "compilation").run_command(
            "run quick --replicates 1 --set users.count=50 --set training.warmup_users=60 "
            "--set training.randomized_users=300"
        )
    print_machine_info()
    reports: dict[str, list[Any]] = {}
    print_table(("`launch`", *HEADER, "Ratio"), iter_time_rows(versions, reports))
    lift_rows = iter_lift_rows(reports["Final verdict"], reports["The default sweep"])
    print_table(("Clicks per user", *HEADER), lift_rows)
    ctr_rows = iter_ctr_rows(versions, reports["Final verdict"])
    print_table(("Change in true CTR", "Mean", "By replicate"), ctr_rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        paths = [Path(path).resolve() for path in (*sys.argv[1:], temporary_directory)]
        main(*paths[:2])
