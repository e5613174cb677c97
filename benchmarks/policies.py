"""Measure the gains of the cloud models and the re-fresh policies on `launch`, over replicates.

Usage: python benchmarks/policies.py [frontier] [tiers] [settings] [--seeds 5]
"""

import argparse
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from common import format_mean_with_interval, print_machine_info, print_table

import cygnet
from controller.features import ControllerEncoder
from controller.inference import OnDeviceController
from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.experiment_data import OVERALL
from cygnet.execution.workers import Workers
from cygnet.pipeline.arms import make_serving_stack
from cygnet.pipeline.pretest import simulate_on_idle_fleet
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.pipeline.training import Trainer
from scenarios.arms import Arm
from scenarios.loader import load_scenario
from scenarios.schema import Scenario
from sim.clock import Period
from sim.world import World

POLICIES = ("random", "after_click", "meta", "paced")
TIER_ARMS = {
    "default": {"cloud": "default"},
    "PLE, by id": {"cloud": "ple", "scene_input": "id"},
    "PLE, with attributes": {"cloud": "ple"},
    "SwAN": {},
    "the phone": {"policy": "device"},
    "always re-fresh": {"policy": "refresh"},
}
TIER_COMPARISONS = (
    ("SwAN", "default"),
    ("SwAN", "PLE, by id"),
    ("SwAN", "PLE, with attributes"),
    ("the phone", "SwAN"),
    ("always re-fresh", "the phone"),
)
"""Pairs of a treatment and its control, from `TIER_ARMS`."""
SETTING_CHANGES: tuple[dict[str, Any], ...] = (
    {},
    {"behaviour.intent": 0},
    {"behaviour.intent": 0, "behaviour.taste": 0},
    {"behaviour.intent": 4},
    {"retrieval.session": 0},
    {"scenes.pool_size": 60},
    {"serving.candidates": 160},
)


def measure_unlimited_refresh_rate(scenario: Scenario) -> float:
    """Return the re-fresh rate of the policy `meta` at ε = 0.1, without its rate limiter."""
    arm = Arm(policy="meta", epsilon=0.1)
    models = Trainer(scenario, Workers.start()).get_or_train_models({"meta": arm})["meta"]
    assert models.controller is not None
    world = World.build(scenario)
    period = Period.create_experiment(scenario)
    policy = OnDeviceController(
        models.controller.int8, ControllerEncoder.from_world(world), models.controller.threshold
    )
    serving_stack = replace(make_serving_stack(world, arm, models), policy=policy)
    user_ids = np.arange(period.user_count)
    sessions = simulate_on_idle_fleet(world, period, user_ids, serving_stack).sessions
    return float(sessions.refreshes.sum() / sessions.decisions.sum())


def run_frontier_benchmark(replicates: list[Scenario], store: str) -> None:
    """Print each policy's gain and re-fresh rate at each budget."""
    tables = []
    unlimited_rates = []
    for scenario in replicates:
        sweep = cygnet.sweep(scenario, policies=POLICIES, out=store)
        tables.append(sweep.points.assign(seed=scenario.seed))
        unlimited_rates.append(measure_unlimited_refresh_rate(scenario))

    gain_rows = []
    rate_rows = []
    for epsilon, points in pd.concat(tables).groupby("epsilon"):
        points_by_seed = points.pivot(index="seed", columns="policy")
        gains = points_by_seed["gain"]
        gain_cells = (format_mean_with_interval(gains[policy]) for policy in POLICIES)
        difference = format_mean_with_interval(gains["paced"] - gains["meta"])
        gain_rows.append((epsilon, *gain_cells, difference))
        rates = points_by_seed["refresh_rate"]
        ranges = (f"{rates[policy].min():.4f} to {rates[policy].max():.4f}" for policy in POLICIES)
        rate_rows.append((epsilon, *ranges))
    print("Gain in clicks per user over policy `device`:\n")
    print_table(("ε", *POLICIES, "paced − meta"), gain_rows)
    print("Re-fresh rate:\n")
    print_table(("ε", *POLICIES), rate_rows)
    listing = " ".join(f"{rate:.4f}" for rate in unlimited_rates)
    print(f"`meta` at ε = 0.1 without the rate limiter: {listing}\n")


def run_tiers_benchmark(replicates: list[Scenario], store: str) -> None:
    """Print the full rollout's lifts and Gini coefficient for each of `TIER_COMPARISONS`."""
    runs = [cygnet.run(scenario, {"arms": TIER_ARMS}, out=store) for scenario in replicates]
    rows = []
    for arm, control in TIER_COMPARISONS:
        views = [run.against(control) for run in runs]
        reports = [view.report.arms[arm] for view in views]
        cold_lifts = [
            result.true_lift.value
            for view in views
            for result in view.breakdown("ctr", "cold").arms[arm]
            if result.group == "cold"
        ]
        ginis = [report.true_gini.value for report in reports if report.true_gini.value is not None]
        rows.append(
            (
                f"{arm} over {control}",
                format_mean_with_interval(report.true_lift.value for report in reports),
                format_mean_with_interval(cold_lifts),
                format_mean_with_interval(report.true_clicks_lift.value for report in reports),
                f"{np.mean(ginis):.2f} in {len(ginis)} of {len(runs)}" if ginis else "none",
            )
        )
    print_table(("Full rollout", "CTR", "CTR, cold scenes", "Clicks per user", "Gini"), rows)


def run_settings_benchmark(replicates: list[Scenario], store: str) -> None:
    """Print a re-fresh's gain under each of `SETTING_CHANGES`, on a fleet with spare capacity.

    Only the first replicate is used, because each change trains new models. Nothing is stored.
    """
    arms = {policy: {"policy": policy} for policy in ("device", "random", "refresh")}
    rows = []
    for changes in SETTING_CHANGES:
        scenario = load_scenario(replicates[0], {**changes, "arms": arms, "fleet.gpus": 100})
        experiment = simulate_scenario(
            scenario, Workers.start(), include_split_test=False, include_pre_period=False
        ).experiment_data
        lifts = (
            compute_true_lifts(experiment, "clicks_per_user", OVERALL, "device", arm).to_list()[0]
            for arm in ("random", "refresh")
        )
        cells = (f"{lift.value:+.2%} [{lift.low:+.2%}, {lift.high:+.2%}]" for lift in lifts)
        rows.append((changes, *cells))
    print_table(("Change", "`random`, ε = 0.1", "`refresh`"), rows)


BENCHMARKS = {
    "frontier": run_frontier_benchmark,
    "tiers": run_tiers_benchmark,
    "settings": run_settings_benchmark,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    seeds = [101 + 100 * index for index in range(arguments.seeds)]
    replicates = [load_scenario("launch", seed=seed, replicates=1) for seed in seeds]
    print_machine_info()
    with tempfile.TemporaryDirectory() as store:
        for name in arguments.benchmarks or BENCHMARKS:
            BENCHMARKS[name](replicates, store)


if __name__ == "__main__":
    main()
