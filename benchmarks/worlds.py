"""Measure the coverage of intervals across three replicates, by repeating a run with other seeds.

Usage: python benchmarks/worlds.py [launch] [small]
"""

import sys
from collections import Counter
from typing import Any

import numpy as np
from common import print_table

from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.experiment_data import OVERALL
from cygnet.analysis.metrics import DEFAULT_PRIMARY_METRICS, AnalysisPlan
from cygnet.analysis.verdicts import compute_verdict
from cygnet.execution.workers import Workers
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.stats.estimates import Lift
from scenarios.loader import load_scenario

LAUNCH_CHANGES = {"arms": {"control": {"cloud": "ple"}, "arm": {"cloud": "swan"}}}
SMALL_CHANGES = {
    "days": 2,
    "users.count": 1_000,
    "engine.window_minutes": 480,
    "arms": {"control": {"cloud": "default"}, "arm": {"cloud": "oracle"}},
}
CASES: dict[str, tuple[dict[str, Any], int]] = {
    "launch": (LAUNCH_CHANGES, 12),
    "small": (SMALL_CHANGES, 100),
}
"""Each case's changes to `launch`, and its number of runs."""


def simulate_lifts(changes: dict[str, Any], seed: int, workers: Workers) -> dict[str, Lift]:
    """Return the full rollout's lift of each primary metric, across three replicates."""
    scenario = load_scenario("launch", changes, seed, replicates=3)
    experiment = simulate_scenario(
        scenario, workers, include_split_test=False, include_pre_period=False
    ).experiment_data
    return {
        metric: compute_true_lifts(experiment, metric, OVERALL, "control", "arm").to_list()[0]
        for metric in DEFAULT_PRIMARY_METRICS
    }


def summarize_coverage(lifts: list[Lift]) -> tuple[str, ...]:
    """Return the mean lift, its coverage, the mean margin, and the share of it that 95% needs."""
    estimates = np.array([(lift.value, lift.low, lift.high) for lift in lifts], float)
    log_lifts, lower_bounds, upper_bounds = np.log1p(estimates).T
    mean = log_lifts.mean()
    margins = (upper_bounds - lower_bounds) / 2
    covered_count = np.count_nonzero((lower_bounds <= mean) & (mean <= upper_bounds))
    return (
        f"{np.expm1(mean):+.2%}",
        f"{covered_count} of {len(lifts)}",
        f"{margins.mean():.2%}",
        f"{np.quantile(np.abs(log_lifts - mean) / margins, 0.95):.2f}",
    )


def run_coverage_benchmark(changes: dict[str, Any], run_count: int) -> None:
    """Print the coverage and the verdicts of `run_count` runs, whose seeds are 100 apart."""
    workers = Workers.start()
    lifts_by_run = [
        simulate_lifts(changes, 101 + 100 * index, workers) for index in range(run_count)
    ]
    rows = [
        (metric, *summarize_coverage([lifts[metric] for lifts in lifts_by_run]))
        for metric in DEFAULT_PRIMARY_METRICS
    ]
    print_table(("Metric", "Mean", "Covered", "Mean margin", "Share of it for 95% coverage"), rows)
    outcome_counts = Counter(
        compute_verdict(AnalysisPlan(), lifts, None).outcome for lifts in lifts_by_run
    )
    print(dict(outcome_counts), "\n", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        run_coverage_benchmark(*CASES[name])
