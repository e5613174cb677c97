"""Check exported bundles and quantized models, and time the Gymnasium environment.

Usage:
    python benchmarks/shipping.py bundles [FLEETS]  # Simulate recommendations from their exports.
    python benchmarks/shipping.py int8              # Quantize a device model of about 1 MB.
    python benchmarks/shipping.py env               # Decisions per second. Run it on one core.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import print_machine_info, print_table

import cygnet
from cygnet.display.formatting import format_lift

DEVICE_ARM: dict[str, Any] = {"policy": "device"}


def sample_fleet_changes(rng: np.random.Generator) -> dict[str, int]:
    """Return a random number of GPUs, number of daily users and p99 limit, by dotted key."""
    return {
        "fleet.gpus": int(rng.integers(2, 13)),
        "users.daily_active": int(rng.integers(10, 60)) * 100_000,
        "fleet.max_p99_ms": int(rng.integers(14, 30)) * 10,
    }


def check_exported_bundle(sweep: cygnet.Sweep, store: Path) -> tuple[object, ...]:
    """Export the recommendation of `sweep`, and simulate the exported files.

    Returns:
        The table cells for ε, the p99 latency, the re-fresh rate, the gain over the predicted gain,
        and whether the limits and ε all hold.
    """
    epsilon = sweep.recommended.epsilon
    (point,) = (point for point in sweep.report.points if point.epsilon == epsilon)
    bundle_arm = {
        "policy": sweep.recommended.policy,
        "epsilon": epsilon,
        "bundle": cygnet.export(sweep, out=store).path,
    }
    arms = {"device": DEVICE_ARM, "bundle": bundle_arm}
    arm = cygnet.run(sweep.scenario, {"arms": arms}, out=store).report.arms["bundle"]
    serving = arm.true_service
    assert serving is not None
    meets_limits = serving.meets_p99_limit and not serving.is_overloaded
    return (
        epsilon,
        f"{serving.p99_ms:.0f}",
        f"{serving.refresh_rate:.3f}",
        f"{arm.true_clicks_lift.value / point.gain.value:.3f}",
        meets_limits and serving.refresh_rate <= epsilon,
    )


def run_bundles_benchmark(store: Path, fleet_count: str = "20") -> None:
    """Check the bundles of `fleet_count` random fleets that have capacity for re-freshes."""
    rng = np.random.default_rng(0)
    rows: list[tuple[object, ...]] = []
    skipped_count = 0
    while len(rows) < int(fleet_count):
        fleet_changes = sample_fleet_changes(rng)
        changes = fleet_changes | {"users.count": 4_000, "days": 2, "cuped_days": 0}
        sweep = cygnet.sweep("launch", changes, seed=101, replicates=1, out=store)
        if sweep.recommended.epsilon:
            rows.append((*fleet_changes.values(), *check_exported_bundle(sweep, store)))
        else:
            skipped_count += 1
    fleet_headers = ("GPUs", "Daily users", "p99 limit")
    result_headers = ("ε", "p99", "Re-fresh rate", "Gain over predicted", "Within limits and ε")
    print_table((*fleet_headers, *result_headers), rows)
    print(f"{skipped_count} more fleets had no capacity for a re-fresh.")


def run_int8_benchmark(store: Path) -> None:
    """Print the lift, the size and the latency of a 1 MB re-ranker, in fp32 and in int8."""
    arms = {
        precision: DEVICE_ARM | {"device_kb": 1_000, "precision": precision}
        for precision in ("fp32", "int8")
    }
    changes = {"arms": {"cloud": {}, **arms}, "cuped_days": 0}
    run = cygnet.run("launch", changes, seed=101, replicates=1, out=store)
    for precision in arms:
        print(f"{precision}: {format_lift(run.report.arms[precision].true_clicks_lift)}")
    for name, model_file in cygnet.check_models(run, "precision")["precision"].files.items():
        print(f"{name}: {model_file.bytes / 1000:,.0f} KB, {model_file.rerank_ms:.3f} ms")


def run_env_benchmark(store: Path) -> None:
    """Print the environment's decisions per CPU-second by `num_envs`. Nothing is stored."""
    print_machine_info()
    changes = {"arms": {"a": {"cloud": "default"}}}
    rows = []
    for session_count in (256, 4_096, 16_384):
        environment = cygnet.env("launch", changes, num_envs=session_count, workers=1)
        environment.reset(seed=0)
        shape = (1_000_000 // session_count, session_count)
        actions_by_step = np.random.default_rng(0).choice(3, shape, p=[0.1, 0.8, 0.1])
        environment.step(actions_by_step[0])  # The first step loads the compiled loops.
        decision_count = 0
        start_time = time.process_time()
        for actions in actions_by_step:
            *_, info = environment.step(actions)
            decision_count += info["decided"].sum()
        rate = decision_count / (time.process_time() - start_time)
        rows.append((f"{session_count:,}", f"{rate:,.0f}"))
    print_table(("Concurrent sessions", "Decisions per second"), rows)


BENCHMARKS: dict[str, Callable[..., None]] = {
    "bundles": run_bundles_benchmark,
    "int8": run_int8_benchmark,
    "env": run_env_benchmark,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        BENCHMARKS[sys.argv[1]](Path(temporary_directory), *sys.argv[2:])
