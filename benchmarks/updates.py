"""Measure how long a cold-start advantage lasts: true CTR lifts by scene age, with online updates.

Usage: python benchmarks/updates.py [SEEDS]
"""

import sys
import tempfile

from common import format_mean_with_interval, print_table

import cygnet

ARMS = {
    "ple": {"cloud": "ple", "frozen": True},
    "swan": {"cloud": "swan", "frozen": True},
    "ple, updated": {"cloud": "ple"},
    "swan, updated": {"cloud": "swan"},
}
COMPARISONS = (("swan", "ple"), ("swan, updated", "ple, updated"), ("swan, updated", "swan"))
"""Pairs of a treatment and its control, from `ARMS`."""


def main(seed_count: int = 3) -> None:
    changes = {"arms": ARMS, "updates.every_minutes": 30, "cuped_days": 0, "replicates": 1}
    with tempfile.TemporaryDirectory() as store:
        runs = [
            cygnet.run("launch", changes, seed=seed, out=store) for seed in range(1, seed_count + 1)
        ]
        rows = []
        for arm, control in COMPARISONS:
            results_by_seed = [
                run.against(control).breakdown("ctr", "scene_age").arms[arm] for run in runs
            ]
            cells = (
                format_mean_with_interval(result.true_lift.value for result in age_group_results)
                for age_group_results in zip(*results_by_seed, strict=True)
            )
            rows.append((f"{arm} over {control}", *cells))
        print_table(("CTR lift", *runs[0].trial.list_groups("scene_age")), rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
