"""Measure a lift's difference between the default cohort window and the exact window of zero.

Usage: python benchmarks/window.py [--seeds 5]
"""

import argparse
import tempfile

import pandas as pd
from common import format_mean_with_interval, print_table

import cygnet
from scenarios.schema import EngineSettings

GAIN_COLUMNS = ["gain", "ctr_gain"]


def simulate_gains(window_minutes: float, seed: int, store: str) -> pd.Series:
    """Return the `GAIN_COLUMNS` of the policy `paced` at ε = 0.1, in one replicate of `launch`."""
    sweep = cygnet.sweep(
        "launch",
        {"engine.window_minutes": window_minutes},
        epsilons=[0.1],
        policies=["paced"],
        seed=seed,
        replicates=1,
        out=store,
    )
    return sweep.points[GAIN_COLUMNS].iloc[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(1, parser.parse_args().seeds + 1)
    default_minutes = EngineSettings().window_minutes
    with tempfile.TemporaryDirectory() as store:
        differences_by_seed = pd.DataFrame(
            [
                simulate_gains(default_minutes, seed, store) - simulate_gains(0, seed, store)
                for seed in seeds
            ]
        )
    rows = [
        (column, format_mean_with_interval(differences), f"{differences.abs().max():.3%}")
        for column, differences in differences_by_seed.items()
    ]
    print_table(("Lift of paced at ε = 0.1", "Mean difference", "Largest difference"), rows)


if __name__ == "__main__":
    main()
