"""Compare estimates from a response curve with full simulations, over random settings of `launch`.

Usage: python benchmarks/estimates.py [POLICY [REPLICATES [SEED]]]

Settings for which Cygnet declines to estimate, and simulates instead, are counted and drawn again.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table

from cygnet.analysis.reports.sweep import SweepPoint
from cygnet.execution.workers import Workers
from cygnet.tuning.estimated_frontier import estimate_frontier
from cygnet.tuning.frontier import simulate_frontier
from cygnet.tuning.response_curve import simulate_curves
from cygnet.tuning.sweep_arms import select_points
from scenarios.loader import load_scenario

SETTING_COUNT = 30
MAX_GAIN_ERROR = 0.003
MAX_P99_ERROR = 0.05
DAILY_USERS_PER_GPU = 1_900_000
"""The traffic at which the initial requests alone fill one GPU in the busiest hour."""


def draw_changes(rng: np.random.Generator) -> dict[str, Any]:
    """Return a fleet, a traffic and a p99 limit. Two in five settings also have an incident."""
    gpu_count = int(rng.integers(3, 41))
    changes: dict[str, Any] = {
        "fleet.gpus": gpu_count,
        "users.daily_active": round(rng.uniform(0.1, 0.7) * gpu_count * DAILY_USERS_PER_GPU),
        "fleet.max_p99_ms": None if rng.random() < 0.3 else int(rng.integers(135, 300)),
    }
    if rng.random() < 0.4:
        effects = [
            {"gpus_lost": int(rng.integers(1, gpu_count // 2 + 1))},
            {"traffic": round(rng.uniform(1.1, 2), 1)},
            {"network_slowdown": round(rng.uniform(1.2, 4), 1)},
        ]
        timing = {
            "start_hour": round(rng.uniform(8, 20), 1),
            "hours": round(rng.uniform(0.5, 5), 1),
            "daily": bool(rng.random() < 0.6),
        }
        changes["incidents"] = [timing | effects[rng.integers(len(effects))]]
    return changes


def compute_errors(estimate: SweepPoint, simulated: SweepPoint) -> tuple[float, float]:
    """Return the absolute error of the gain, and the relative error of the p99 latency."""
    estimated_values, values = estimate.objective_values, simulated.objective_values
    return (
        estimated_values["gain"] - values["gain"],
        estimated_values["p99_ms"] / values["p99_ms"] - 1,
    )


def main(policy: str = "paced", replicate_count: int = 5, seed: int = 1_001) -> None:
    os.environ["CYGNET_CACHE_ROLLOUTS"] = "1"  # All settings share their initial rankings.
    launch = load_scenario("launch", seed=seed, replicates=replicate_count)
    workers = Workers.start()
    with tempfile.TemporaryDirectory() as directory:
        curve = simulate_curves(launch, [policy], Path(directory), workers)[policy]
    rng = np.random.default_rng(seed)
    pairs: list[tuple[SweepPoint, SweepPoint]] = []
    declined_count = 0
    while len(pairs) < SETTING_COUNT:
        changes = draw_changes(rng)
        epsilon = round(float(np.exp(rng.uniform(np.log(0.01), 0))), 2)
        scenario = load_scenario(launch, changes)
        (estimate,) = estimate_frontier(scenario, [curve], [epsilon]).points
        if estimate.needs_simulation:
            declined_count += 1
            continue
        (simulated,) = simulate_frontier(
            select_points(scenario, [(policy, epsilon)]), workers
        ).points
        pairs.append((estimate, simulated))
        gain_error, p99_error = compute_errors(estimate, simulated)
        print(
            f"ε = {epsilon}, {changes}: gain {simulated.gain.value:+.2%} {gain_error:+.2%}, "
            f"p99 {simulated.service.p99_ms:.0f} ms {p99_error:+.1%}, within the limits "
            f"{simulated.within_limits} / {estimate.within_limits}, "
            f"GPUs {simulated.gpus_needed} / {estimate.gpus_needed}",
            flush=True,
        )

    errors = np.abs([compute_errors(*pair) for pair in pairs])
    is_close = (errors <= [MAX_GAIN_ERROR, MAX_P99_ERROR]).all(axis=1)
    rows = {
        "Within 0.3 points of the gain and 5% of the p99": f"{is_close.sum()} of {len(pairs)}",
        "Largest error of the gain": f"{100 * errors[:, 0].max():.2f} points",
        "Largest error of the p99": f"{errors[:, 1].max():.1%}",
        "Wrongly within the limits": sum(
            estimate.within_limits and not simulated.within_limits for estimate, simulated in pairs
        ),
        "Settings without an estimate, drawn again": declined_count,
    }
    print_table(("", f"`{policy}`"), rows.items())


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(int, sys.argv[2:]))
