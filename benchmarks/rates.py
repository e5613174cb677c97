"""Compare impressions per CPU-second with other simulators, and time each stage of a run.

`make peers` installs the other simulators, and `make bench` runs this script on one core. With the
argument `matched`, it only compares the engine with RecSim NG on the same workloads.
"""

import cProfile
import json
import os
import pstats
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import print_machine_info, print_table

import cygnet
from cloud.scoring import LearnedRanker
from controller.rate_limiter import RateLimitedPolicy
from cygnet.display.progress import TOTAL_STAGE
from cygnet.execution.workers import Workers
from cygnet.pipeline.rollout import TrainedArtifacts, simulate_experiment
from cygnet.pipeline.shard_result import ShardResult
from cygnet.plugins import CustomRanker
from device.inference import DeviceReranker
from scenarios.loader import load_scenario
from scenarios.schema import Scenario
from sim.observations import Catalog, Log, Request

BENCHMARKS_DIRECTORY = Path(__file__).parent
PEER_ENVIRONMENTS = {"SARDINE": "sardine", "RecSim NG": "recsim"}
"""The name of each other simulator's virtual environment, under .peers/."""
ROUND_COUNT = 3
ENGINE_SCENARIO = {
    "users": {"count": 200_000},
    "serving": {"page_size": 10},
    "arms": {"a": {"cloud": "random"}},
}
CHANGES_BY_RANKER: dict[str, dict[str, Any]] = {
    "dot": {"arms.a.cloud": "plugin:dot"},
    "neural": {"arms.a.cloud": "dnn", "users.count": 20_000, "training.warmup_users": 300},
}
"""The changes that give `ENGINE_SCENARIO` the workloads of peers/recsim_sessions_rate.py."""
END_TO_END_SCENARIO = {
    "replicates": 1,
    "users": {"count": 500_000},
    "serving": {"page_size": 10},
    "arms": {name: {"cloud": name} for name in ("default", "random")},
}
META_ONLY_CHANGES = {"arms": {"meta": {"cloud": "swan", "policy": "meta"}}}
TIER_ENTRY_POINTS: dict[str, Callable[..., object]] = {
    "Simulation: the cloud models": LearnedRanker.score,
    "Simulation: the re-ranker": DeviceReranker.score,
    "Simulation: the controller and the rate limiter": RateLimitedPolicy.decide,
}


class DotProductRanker(CustomRanker):
    """Scores a candidate by the dot product of a random item embedding and the user's profile."""

    def fit(self, catalog: Catalog, log: Log) -> None:
        shape = (len(catalog.category), 8)
        self.item_embeddings = np.random.default_rng(0).normal(size=shape).astype(np.float32)

    def score(self, request: Request) -> np.ndarray:
        embeddings = self.item_embeddings.take(request.candidates, axis=0)
        return (embeddings @ request.profile[:, :8, None])[:, :, 0]


def get_peer_interpreter(environment: str) -> Path:
    return BENCHMARKS_DIRECTORY.parent / ".peers" / environment / "bin" / "python"


def measure_peer_rate(environment: str, script_name: str, *arguments: str) -> float:
    """Run a script of peers/ in a virtual environment, and return the rate that it prints."""
    script = BENCHMARKS_DIRECTORY / "peers" / script_name
    command = [str(get_peer_interpreter(environment)), str(script), *arguments]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def get_child_cpu_time_s() -> float:
    """Return the CPU time of all child processes that have exited."""
    times = os.times()
    return times.children_user + times.children_system


def measure_end_to_end_rate() -> float:
    """Return the impressions per CPU-second of a whole `cygnet run` process."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "large.yaml").write_text(json.dumps(END_TO_END_SCENARIO))
        command = [sys.executable, "-m", "cygnet", "run", "large.yaml", "--workers=1"]
        start_time = get_child_cpu_time_s()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        cpu_time_s = get_child_cpu_time_s() - start_time
        run = cygnet.open_run("large", f"{directory}/runs")
        impression_count = sum(
            int(run.trial.sessions.get_reader(view, arm)("impressions").sum())
            for view, arm in product(("split", "truth"), run.report.arms)
        )
    return impression_count / cpu_time_s


def measure_simulation_rate(
    scenario: Scenario,
    include_split_test: bool = False,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> float:
    """Return the impressions per CPU-second of the test period, as `cygnet run` simulates it.

    `on_stage` is called with the name of each progress stage of that period.
    """
    workers = Workers.start(workers=1, accelerator="cpu", plugins={"dot": DotProductRanker()})
    artifacts = TrainedArtifacts.get_or_create(scenario, workers)
    workers = replace(workers, progress=lambda stage, *_: on_stage(stage))

    def measure_rate(scenario: Scenario) -> float:
        impression_counts: list[int] = []

        def count_impressions(shard: ShardResult) -> None:
            for records in shard.rollouts.values():
                impression_counts.append(int(records.sessions.impressions.sum()))

        start_time = time.process_time()
        simulate_experiment(
            scenario, artifacts, workers, count_impressions, lambda share: None, include_split_test
        )
        return sum(impression_counts) / (time.process_time() - start_time)

    # A tiny simulation loads the compiled loops.
    measure_rate(load_scenario(scenario, {"users.count": 50, "days": 1}))
    return measure_rate(scenario)


def build_measurements(peer_names: list[str]) -> dict[str, Callable[[], float]]:
    """Return, by row label, a function that measures impressions per CPU-second."""
    measurements: dict[str, Callable[[], float]] = {}
    for name in peer_names:
        environment = PEER_ENVIRONMENTS[name]
        measurements[name] = partial(measure_peer_rate, environment, f"{environment}_rate.py")
    measurements["The engine"] = partial(measure_simulation_rate, load_scenario(ENGINE_SCENARIO))
    measurements["A whole run of 500,000 users"] = measure_end_to_end_rate
    measurements["`launch`"] = partial(
        measure_simulation_rate, load_scenario("launch"), include_split_test=True
    )
    measurements["Its `meta` arm alone"] = partial(
        measure_simulation_rate, load_scenario("launch", META_ONLY_CHANGES)
    )
    return measurements


def format_rate(rate: float) -> str:
    """Return `rate` with three significant digits."""
    return f"{float(f'{rate:.3g}'):,.0f}"


def print_rates() -> None:
    """Print each median rate. Rounds are interleaved, because a shared machine's speed drifts."""
    peer_names = [
        name
        for name, environment in PEER_ENVIRONMENTS.items()
        if get_peer_interpreter(environment).exists()
    ]
    measurements = build_measurements(peer_names)
    rates_by_label = defaultdict[str, list[float]](list)
    for _ in range(ROUND_COUNT):
        for label, measure_rate in measurements.items():
            rates_by_label[label].append(measure_rate())
    rows = [
        (
            label,
            format_rate(median(rates)),
            f"{format_rate(min(rates))} to {format_rate(max(rates))}",
            *(f"{median(rates) / median(rates_by_label[name]):.3g}×" for name in peer_names),
        )
        for label, rates in rates_by_label.items()
    ]
    ratio_headers = (f"Over {name}" for name in peer_names)
    print_table(("", "Impressions per CPU-second", "Range", *ratio_headers), rows)


def print_matched_rates() -> None:
    """Print the median rates of RecSim NG and of the engine, with each of `CHANGES_BY_RANKER`."""
    if not get_peer_interpreter("recsim").exists():
        print("RecSim NG is not installed. Run `make peers`.")
        return
    rows = []
    for ranker, changes in CHANGES_BY_RANKER.items():
        scenario = load_scenario(ENGINE_SCENARIO, changes)
        rate_pairs = [
            (
                measure_peer_rate("recsim", "recsim_sessions_rate.py", ranker),
                measure_simulation_rate(scenario),
            )
            for _ in range(ROUND_COUNT)
        ]
        peer_rate, engine_rate = np.median(rate_pairs, axis=0)
        ratio = f"{engine_rate / peer_rate:.2f}"
        rows.append((ranker, format_rate(peer_rate), format_rate(engine_rate), ratio))
    print_table(("Ranker", "RecSim NG", "The engine", "Ratio"), rows)


def measure_stage_times(store: str) -> dict[str, float]:
    """Return the CPU-seconds of each progress stage of one replicate of `launch`, on one core."""
    cpu_times_s = defaultdict[str, float](float)
    start_times: dict[str, float] = {}

    def record_progress(stage: str, completed_count: int, total_count: int) -> None:
        if stage != TOTAL_STAGE and completed_count in (0, total_count):
            now = time.process_time()
            cpu_times_s[stage] += now - start_times.setdefault(stage, now)

    start_time = time.process_time()
    cygnet.run(
        "launch", replicates=1, out=store, workers=1, accelerator="cpu", progress=record_progress
    )
    remainder_s = time.process_time() - start_time - sum(cpu_times_s.values())
    return {**cpu_times_s, "Imports, statistics and storage": remainder_s}


def profile_simulation() -> tuple[dict[str, float], set[str]]:
    """Return each tier's share of the test period of `launch`, and that period's stage names.

    The profiler slows Python code, so it overstates the engine's share.
    """
    stages: set[str] = set()
    profiler = cProfile.Profile()
    profiler.runcall(
        measure_simulation_rate,
        load_scenario("launch"),
        include_split_test=True,
        on_stage=stages.add,
    )
    statistics = pstats.Stats(profiler).stats  # type: ignore[attr-defined]

    def get_cumulative_time_s(function: Callable[..., object]) -> float:
        code = function.__code__
        _, _, _, cumulative_s, _ = statistics[code.co_filename, code.co_firstlineno, code.co_name]
        return cumulative_s

    total_s = get_cumulative_time_s(simulate_experiment)
    shares = {
        label: get_cumulative_time_s(function) / total_s
        for label, function in TIER_ENTRY_POINTS.items()
    }
    shares["Simulation: the engine, the network and the fleet"] = 1 - sum(shares.values())
    return shares, stages


def main(store: str) -> None:
    cpu_times_s = measure_stage_times(store)  # This runs first, while the model cache is cold.
    print_rates()
    print_matched_rates()
    tier_shares, simulation_stages = profile_simulation()
    simulation_s = sum(cpu_times_s.pop(stage, 0) for stage in simulation_stages)
    cpu_times_s |= {label: share * simulation_s for label, share in tier_shares.items()}
    total_s = sum(cpu_times_s.values())
    rows = [
        (label, f"{cpu_time_s:.1f}", f"{cpu_time_s / total_s:.0%}")
        for label, cpu_time_s in cpu_times_s.items()
    ]
    print_table(("`launch` with a cold cache", "CPU-seconds", "Share"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["CYGNET_CACHE"] = f"{temporary_directory}/cache"
        print_machine_info()
        if sys.argv[1:] == ["matched"]:
            print_matched_rates()
        else:
            main(f"{temporary_directory}/runs")
