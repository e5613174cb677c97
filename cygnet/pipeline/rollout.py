"""Simulate the test period in two views: as a split test, and as a full rollout of each arm."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from cloud.serving.fleet import SharedFleet, Tenant
from cloud.serving.latency import LatencyProbe, compute_idle_network_stats
from cloud.serving.replica import LatencyTable, Replica
from controller.paced import TrainedPacedController, compute_network_adjustments
from cygnet.execution.workers import Workers
from cygnet.pipeline.arms import ArmModels, make_serving_stack
from cygnet.pipeline.pretest import make_pretest_scenario
from cygnet.pipeline.rollout_cache import RolloutCache, make_model_key
from cygnet.pipeline.shard_result import ShardResult
from cygnet.pipeline.shared_rankings import (
    SharedInitialRankings,
    can_share_initial_rankings,
    estimate_candidate_count,
    find_prescored_arms,
    get_or_score_initial_rankings,
)
from cygnet.pipeline.training import Trainer
from scenarios.limits import MAX_SHARD_CANDIDATES
from scenarios.schema import EngineSettings, Scenario
from sim.arrays import Ints
from sim.clock import Period
from sim.engine import ALL_USERS, ArmGroup, simulate_period, split_into_shards
from sim.initial_rankings import PrescoredRanker
from sim.randomness import KeyedRng
from sim.records import ExperimentView
from sim.switchback import SwitchbackSchedule
from sim.world import World

TRACED_USER_COUNT = 40
_WIDE_WINDOW = EngineSettings(window_minutes=240)


class _RolloutSpec(NamedTuple):
    """The arms that one task simulates together, and the number of users that it logs."""

    view: ExperimentView
    arm_names: tuple[str, ...]
    logged_user_count: int


@dataclass(frozen=True)
class TrainedArtifacts:
    """The models and the latency tables that the test period needs, by arm."""

    models: dict[str, ArmModels]
    latency_tables: dict[str, LatencyTable]

    @classmethod
    def get_or_create(
        cls,
        scenario: Scenario,
        workers: Workers,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> TrainedArtifacts:
        """Load the artifacts from the model cache, and train or measure the missing ones.

        `on_progress` receives the approximate share of the training that is done.
        """
        trainer = Trainer(scenario, workers)
        scenario_by_arm = {name: scenario.select_arm(name) for name in scenario.arms}

        def measure_latency_tables() -> dict[str, LatencyTable]:
            # Wait for the rankers first. The training after them leaves a core idle.
            trainer.get_or_train_rankers(arm.ranker_settings for arm in scenario.arms.values())
            get_latency_table = cache(trainer.get_or_measure_latency_table)
            return {
                name: get_latency_table(Replica.from_scenario(arm_scenario))
                for name, arm_scenario in scenario_by_arm.items()
            }

        trained_models, latency_tables = workers.run_pair(
            partial(trainer.get_or_train_models, scenario.arms, on_progress), measure_latency_tables
        )
        models_by_arm = {
            name: _add_pacing_parameters(scenario_by_arm[name], models, latency_tables[name])
            for name, models in trained_models.items()
        }
        return cls(models_by_arm, latency_tables)

    def select_arms(self, arm_names: Iterable[str]) -> TrainedArtifacts:
        """Return only the artifacts of `arm_names`."""
        models = {name: self.models[name] for name in arm_names}
        return TrainedArtifacts(models, {name: self.latency_tables[name] for name in models})

    def make_tenant(self, scenario: Scenario, arm: str, share: float = 1.0) -> Tenant:
        """Return the fleet's tenant for `arm`, which has `share` of the traffic."""
        return Tenant(
            scenario.select_arm(arm),
            self.latency_tables[arm],
            share,
            self.models[arm].max_utilisation,
        )


def _add_pacing_parameters(
    arm_scenario: Scenario, models: ArmModels, latency_table: LatencyTable
) -> ArmModels:
    """Add `max_utilisation` and `network_penalties` to `models` if the arm's policy has pacing."""
    (arm,) = arm_scenario.arms.values()
    if not arm.policy_spec.has_pacing or arm.price is not None or arm.bundle:
        return models
    max_utilisation = LatencyProbe(arm_scenario, latency_table).compute_max_utilisation()
    models = replace(models, max_utilisation=max_utilisation)
    if not isinstance(models.controller, TrainedPacedController):
        return models
    class_shares = [network.share for network in arm_scenario.network.classes.values()]
    training_stats = compute_idle_network_stats(make_pretest_scenario(arm_scenario))
    network_penalties = compute_network_adjustments(
        compute_idle_network_stats(arm_scenario),
        float(training_stats[:, 1] @ class_shares),
        models.controller.latency_penalty_per_s,
    )
    return replace(models, network_penalties=network_penalties)


def assign_users_to_arms(scenario: Scenario, user_ids: Ints) -> dict[str, Ints]:
    """Return each arm's users in the split test.

    If the arms' shares sum to less than 1, the remaining users are in no arm. In a switchback,
    every user is in every arm.
    """
    if scenario.design == "switchback":
        return dict.fromkeys(scenario.arms, user_ids)
    shares = scenario.shares
    rng = KeyedRng.from_seed(scenario.seed, "split", user_ids)
    arm_indices = rng.sample_categorical([*shares.values(), 0.0])
    return {name: user_ids[arm_indices == index] for index, name in enumerate(shares)}


def simulate_experiment(
    scenario: Scenario,
    artifacts: TrainedArtifacts,
    workers: Workers,
    on_result: Callable[[ShardResult], None],
    on_progress: Callable[[float], None],
    include_split_test: bool = True,
    log_split_test: bool = False,
) -> None:
    """Simulate the test period, and pass the result of each shard and view to `on_result`.

    Without `include_split_test`, only the full rollouts are simulated. They always log
    `TRACED_USER_COUNT` users. The split test logs all users if `log_split_test` is set, and
    otherwise none. A rollout that is in the `RolloutCache` is not simulated again. `on_progress`
    receives the share of the uncached tasks that have finished.
    """
    max_shard_size = scenario.compute_max_shard_size(scenario.days)
    if any(map(scenario.has_online_updates, scenario.arms.values())):
        # An update learns from all users, so use one shard, whose cohorts end before each update.
        window = min(scenario.engine.window_minutes, scenario.updates.every_minutes or math.inf)
        scenario = scenario.model_copy(update={"engine": EngineSettings(window_minutes=window)})
        max_shard_size = scenario.users.count
    shards = split_into_shards(scenario.users.count, max_shard_size)
    prescored_arms = find_prescored_arms(scenario, shards[0])
    rollout_cache = RolloutCache(scenario, workers.accelerator)
    model_keys = {
        name: make_model_key(models, name in prescored_arms)
        for name, models in artifacts.models.items()
    }

    # The slowest tasks start first, so that the workers finish at about the same time.
    arm_names = sorted(scenario.arms, key=lambda name: -estimate_rollout_cost(scenario, name))
    specs = [_RolloutSpec("truth", (name,), TRACED_USER_COUNT) for name in arm_names]
    if include_split_test:
        logged_user_count = ALL_USERS if log_split_test else 0
        specs.insert(0, _RolloutSpec("split", tuple(scenario.arms), logged_user_count))
    # A log of all users is too large to cache.
    cached_views = {spec.view for spec in specs if spec.logged_user_count != ALL_USERS}

    missing_specs: list[_RolloutSpec] = []
    finished_counter = count(1)

    def save_and_report(result: ShardResult) -> None:
        if result.view in cached_views:
            rollout_cache.save_shard(result, model_keys)
        on_result(result)
        on_progress(next(finished_counter) / (len(missing_specs) * len(shards)))

    for spec in specs:
        result = None
        if spec.view in cached_views:
            result = rollout_cache.load_shard(spec.view, spec.arm_names, model_keys)
        if result is None:
            missing_specs.append(spec)
        else:
            on_result(result)
    if missing_specs:
        _simulate_shards(
            scenario, artifacts, workers, shards, missing_specs, prescored_arms, save_and_report
        )


def _simulate_shards(
    scenario: Scenario,
    artifacts: TrainedArtifacts,
    workers: Workers,
    shards: list[Ints],
    specs: list[_RolloutSpec],
    prescored_arms: set[str],
    on_result: Callable[[ShardResult], None],
) -> None:
    """Run one task for each of `specs` and each of `shards`."""
    models_by_ranker = {
        scenario.arms[name].ranker_settings: artifacts.models[name]
        for spec in specs
        for name in spec.arm_names
        if name in prescored_arms
    }
    # Simulate the shards in batches, because their initial rankings and results take memory.
    batch_size = workers.pool.worker_count
    if all(spec.logged_user_count != ALL_USERS for spec in specs):
        candidate_count = estimate_candidate_count(scenario, shards[0])
        batch_size = max(batch_size, MAX_SHARD_CANDIDATES // candidate_count)
    for start in range(0, len(shards), batch_size):
        batch = shards[start : start + batch_size]
        stage_suffix = ""
        if len(batch) < len(shards):
            stage_suffix = f" (shards {start + 1} to {start + len(batch)} of {len(shards)})"
        rankings_by_shard = get_or_score_initial_rankings(
            scenario, models_by_ranker, batch, workers, stage_suffix
        )
        tasks = [
            _create_shard_task(scenario, artifacts, spec, user_ids, rankings)
            for spec in specs
            for user_ids, rankings in zip(batch, rankings_by_shard, strict=True)
        ]
        workers.stream_stage(f"Simulating the test{stage_suffix}", tasks, on_result)


def _create_shard_task(
    scenario: Scenario,
    artifacts: TrainedArtifacts,
    spec: _RolloutSpec,
    user_ids: Ints,
    initial_rankings: SharedInitialRankings,
) -> Callable[[], ShardResult]:
    """Bind `simulate_shard` to only the models and rankings that its arms use, to pickle less."""
    if spec.view == "split":
        users_by_arm = assign_users_to_arms(scenario, user_ids)
    else:
        users_by_arm = dict.fromkeys(spec.arm_names, user_ids)
    rankers = {scenario.arms[name].ranker_settings for name in users_by_arm}
    return partial(
        simulate_shard,
        scenario,
        artifacts.select_arms(users_by_arm),
        spec.view,
        users_by_arm,
        {ranker: rankings for ranker, rankings in initial_rankings.items() if ranker in rankers},
        spec.logged_user_count,
    )


def simulate_shard(
    scenario: Scenario,
    artifacts: TrainedArtifacts,
    view: ExperimentView,
    users_by_arm: Mapping[str, Ints],
    initial_rankings: SharedInitialRankings,
    logged_user_count: int,
) -> ShardResult:
    """Simulate the test period for the arms in `users_by_arm`, on one clock."""
    if view == "truth" and all(_is_window_independent(scenario, name) for name in users_by_arm):
        scenario = scenario.model_copy(update={"engine": _WIDE_WINDOW})
    schedule = None
    if view == "split" and scenario.design == "switchback":
        schedule = SwitchbackSchedule.from_scenario(scenario)
    if schedule or len(users_by_arm) == 1:  # An arm has all the traffic while it serves.
        fleets = [SharedFleet([artifacts.make_tenant(scenario, name)]) for name in users_by_arm]
    else:
        shares = scenario.shares
        shares[scenario.control] += 1 - sum(shares.values())  # It serves users outside the test.
        tenants = [artifacts.make_tenant(scenario, name, share) for name, share in shares.items()]
        fleets = [SharedFleet(tenants)]
    fleet_clients = [(fleet, client) for fleet in fleets for client in fleet.clients]

    world = World.build(scenario)
    groups = {}
    fleet_by_arm = {}
    for (name, user_ids), (fleet, client) in zip(users_by_arm.items(), fleet_clients, strict=True):
        arm = scenario.arms[name]
        arm_world = world.select_arm(name)
        serving_stack = make_serving_stack(arm_world, arm, artifacts.models[name])
        if arm.ranker_settings in initial_rankings and can_share_initial_rankings(scenario, arm):
            ranker = PrescoredRanker(serving_stack.ranker, initial_rankings[arm.ranker_settings])
            serving_stack = replace(serving_stack, ranker=ranker)
        groups[name] = ArmGroup(user_ids, serving_stack, client, arm_world)
        fleet_by_arm[name] = fleet
    period = Period.create_experiment(scenario)
    records = simulate_period(world, period, groups, logged_user_count, schedule)
    demands = {name: fleet.compute_refresh_demand() for name, fleet in fleet_by_arm.items()}
    return ShardResult(view, records, demands)


def _is_window_independent(scenario: Scenario, arm_name: str) -> bool:
    """Return whether no user of the arm affects another, so that larger cohorts change nothing.

    Users interact through re-freshes, which use the budget and load the fleet, through online
    updates, and possibly through a plug-in's state.
    """
    arm = scenario.arms[arm_name]
    can_refresh = arm.policy_spec.budget_requirement != "none"
    return not (can_refresh or scenario.has_online_updates(arm) or arm.has_external_inputs)


def estimate_rollout_cost(scenario: Scenario, arm_name: str) -> float:
    """Return the approximate run time of an arm's full rollout, in arbitrary units."""
    arm = scenario.arms[arm_name]
    cost = 1.0
    if arm.policy_spec.is_oracle or scenario.has_online_updates(arm):
        cost += 8
    rankers = [other_arm.ranker_settings for other_arm in scenario.arms.values()]
    if rankers.count(arm.ranker_settings) == 1:  # The arm scores its own initial requests.
        cost += 2
    if arm.policy_spec.has_reranker:
        cost += 1
    if arm.epsilon is not None:
        cost += 4 * arm.epsilon
    elif arm.policy_spec.budget_requirement != "none":  # Its re-freshes are unlimited.
        cost += 4
    return cost
