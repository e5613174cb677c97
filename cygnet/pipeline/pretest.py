"""Worker tasks that simulate the warm-up and the randomized period, and train models on them.

The tasks import torch lazily, so that a run whose models are all cached never loads it.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cloud.heuristics import ExplorationRanker
from cloud.runtime import FileCache
from cloud.serving.fleet import IdleFleet
from cloud.serving.latency import compute_idle_network_stats
from cloud.trained_model import Accelerator, TrainedCloudModel
from controller.features import ControllerEncoder
from controller.inference import OnDeviceController, TrainedController
from controller.paced import TrainedPacedController
from controller.policies import ConstantPolicy
from controller.randomized import LoggedDecisions, RandomizedPolicy
from controller.shadow import ShadowScoringPolicy
from controller.threshold_calibration import ThresholdCalibrationPolicy
from cygnet.pipeline.arms import ArmModels, TrainedRanker, make_ranker, make_serving_stack
from cygnet.pipeline.plugin_loader import copy_picklable_plugin
from cygnet.plugins import TrainablePlugin
from device.inference import TrainedDeviceModel
from scenarios.arms import Arm
from scenarios.errors import InputError
from scenarios.models import RankerSettings
from scenarios.schema import EngineSettings, Scenario
from scenarios.system import FleetSettings
from sim.arrays import NO_ITEM, Floats, Ints
from sim.clock import Period
from sim.engine import ALL_USERS, ArmGroup, simulate_period
from sim.observations import Log
from sim.protocols import Mechanism, ServingStack
from sim.records import RolloutResult
from sim.retrieval import create_retriever
from sim.world import World

RANDOMIZED_USERS_PER_SHARD = 10_000
_MIN_EXAMPLE_COUNT = 100
_CALIBRATION_SESSION_COUNT = 10_000
_MAX_SHADOW_USER_COUNT = 6_000  # Shadow scores have low variance, so more users add little.


@dataclass(frozen=True)
class LabelledDecisions:
    """N logged decisions, with the estimated uplift [N, 3] of each `Mechanism`."""

    decisions: LoggedDecisions
    uplift: Floats


def make_pretest_scenario(scenario: Scenario) -> Scenario:
    """Return `scenario` without the settings that cannot affect the days before the test.

    Training tasks receive only this scenario, and it is part of their cache keys, so a cached
    model cannot be stale. Its fleet replies instantly, so that entering measured service times
    does not train the models again.
    """
    calendar = scenario.scenes.calendar
    referenced_names = {scene.like for scene in calendar if scene.start_day < 0}
    pretest_calendar = tuple(
        scene for scene in calendar if scene.start_day < 0 or scene.name in referenced_names
    )
    return Scenario(
        seed=scenario.seed,
        days=1,
        replicates=1,
        arms={"unused": Arm()},
        learned=scenario.learned,
        users=scenario.users.model_copy(update={"count": 1, "daily_active": 1}),
        items=scenario.items,
        scenes=scenario.scenes.model_copy(update={"calendar": pretest_calendar}),
        behaviour=scenario.behaviour,
        retrieval=scenario.retrieval,
        serving=scenario.serving,
        fleet=FleetSettings(batch_ms=0, row_ms=0),
        network=scenario.network,
        phones=scenario.phones,
        training=scenario.training,
        # Without a rate limiter or fleet load, the window size affects only the run time.
        engine=EngineSettings(window_minutes=240),
    )


def train_ranker(
    scenario: Scenario,
    ranker_settings: RankerSettings,
    accelerator: Accelerator,
    file_cache: FileCache | None,
) -> TrainedCloudModel:
    """Simulate the warm-up, and train a cloud model on its log."""
    from cloud.training import TrainingDataset, train_cloud_model

    world = World.build(scenario)
    # The log gets no variable, so that its memory is freed before training starts.
    dataset = TrainingDataset.from_log(world.catalog, _collect_warmup_log(world), ranker_settings)
    return train_cloud_model(
        ranker_settings, dataset, scenario.training.epochs, scenario.seed, accelerator, file_cache
    )


def fit_plugin[Plugin: TrainablePlugin](
    scenario: Scenario, reference: str, plugin: Plugin, scene_names: list[str]
) -> Plugin:
    """Fit `plugin` to the warm-up, and return a copy of it.

    The plug-in gets only the item pools of the scenes that went online before the test.
    `scene_names` also includes the later scenes, so that it can look up their indices.
    """
    world = World.build(scenario)
    catalog = replace(world.catalog, pool=world.catalog.pool[~world.calendar.is_cold])
    if catalog.directory is not None:
        catalog = replace(catalog, directory=replace(catalog.directory, scenes=scene_names))
    plugin.fit(copy.deepcopy(catalog), _collect_warmup_log(world))
    return copy_picklable_plugin(reference, plugin)


def train_reranker_on_warmup(
    scenario: Scenario,
    ranker_name: str,
    ranker_model: TrainedRanker | None,
    size_kb: int | None,
    file_cache: FileCache | None,
) -> TrainedDeviceModel:
    """Simulate the warm-up, and train a device model that corrects the ranker's scores."""
    from device.training import train_device_model

    world = World.build(scenario)
    ranker = make_ranker(world, ranker_name, ranker_model)
    log = _collect_warmup_log(world, first_training_page=1)
    return train_device_model(
        ranker, world.catalog, log, scenario.training.epochs, scenario.seed, size_kb, file_cache
    )


def collect_randomized_decisions(
    scenario: Scenario, ranker_name: str, models: ArmModels, horizon: int, user_ids: Ints
) -> LoggedDecisions | None:
    """Simulate the randomized period, and return its decisions, or None if it has none."""
    world = World.build(scenario)
    policy = RandomizedPolicy(ControllerEncoder.from_world(world), scenario.seed)
    serving_stack = replace(make_device_serving_stack(world, ranker_name, models), policy=policy)
    period = Period.create_randomized(scenario)
    log = simulate_on_idle_fleet(world, period, user_ids, serving_stack).log
    return policy.join_outcomes(log, horizon)


def merge_decisions(shards: list[LoggedDecisions | None]) -> LoggedDecisions:
    """Concatenate the decisions of `shards`. Raise `InputError` if they are too few to train on."""
    non_empty_shards = [shard for shard in shards if shard is not None]
    decision_count = sum(map(len, non_empty_shards))
    if decision_count < _MIN_EXAMPLE_COUNT:
        raise InputError(
            f"training: the randomized period logged too few decisions to train a controller "
            f"({decision_count}, of at least {_MIN_EXAMPLE_COUNT}). Increase "
            "training.randomized_users, and check that a scene is online just before the test."
        )
    return LoggedDecisions.concatenate(non_empty_shards)


def estimate_uplift_labels(
    decisions: LoggedDecisions, learner: Literal["t", "x"], seed: int
) -> LabelledDecisions:
    """Fit a T-learner or an X-learner to `decisions`, and label them with its predictions."""
    from controller.uplift import fit_uplift_model

    predict_uplift = fit_uplift_model(decisions, learner, seed)
    return LabelledDecisions(decisions, predict_uplift(decisions.inputs))


def build_meta_controller(
    scenario: Scenario,
    ranker_name: str,
    models: ArmModels,
    labelled_decisions: LabelledDecisions,
    epsilon: float,
    smoothing: float,
    file_cache: FileCache | None,
) -> TrainedController:
    """Train the `meta` policy's controller for the budget `epsilon`, and set its threshold."""
    from controller.meta_training import train_meta_controller

    onnx, refresh_rate = train_meta_controller(
        labelled_decisions.decisions,
        labelled_decisions.uplift,
        epsilon,
        smoothing,
        scenario.seed,
        file_cache,
    )
    threshold = calibrate_threshold(scenario, ranker_name, models, onnx, refresh_rate)
    return TrainedController(onnx, threshold)


def calibrate_threshold(
    scenario: Scenario,
    ranker_name: str,
    models: ArmModels,
    controller_onnx: bytes,
    refresh_rate: float,
) -> float:
    """Return the threshold at which a controller requests re-freshes at `refresh_rate`.

    The rate is a share of the decisions, measured over all the days before the test.
    """
    engine = EngineSettings(window_minutes=1_440)
    world = World.build(scenario.model_copy(update={"engine": engine}))
    controller = OnDeviceController(controller_onnx, ControllerEncoder.from_world(world))
    policy = ThresholdCalibrationPolicy(controller, refresh_rate)
    days = range(Period.create_warmup(scenario).days.start, 0)
    user_count = math.ceil(_CALIBRATION_SESSION_COUNT / len(days) / scenario.users.sessions_per_day)
    serving_stack = replace(make_device_serving_stack(world, ranker_name, models), policy=policy)
    simulate_on_idle_fleet(
        world, Period(days, user_count), np.arange(user_count), serving_stack, logged_user_count=0
    )
    return policy.threshold


def build_paced_controller(
    scenario: Scenario, ranker_name: str, models: ArmModels, file_cache: FileCache | None
) -> TrainedPacedController:
    """Train the `paced` policy's controller on shadow scores from the randomized period."""
    from controller.paced_training import train_paced_controller

    world = World.build(scenario)
    period = Period.create_randomized(scenario)
    serving_stack = make_device_serving_stack(world, ranker_name, models)
    encoder = ControllerEncoder.from_world(world)
    policy = ShadowScoringPolicy(encoder, scenario.seed, serving_stack.ranker)
    user_ids = np.arange(min(period.user_count, _MAX_SHADOW_USER_COUNT))
    log = simulate_on_idle_fleet(world, period, user_ids, replace(serving_stack, policy=policy)).log
    decisions = merge_decisions([policy.join_outcomes(log, horizon=1)])
    mean_latency_s = compute_idle_network_stats(scenario)[:, 1]
    refresh_values = policy.compute_refresh_values(decisions, log, mean_latency_s)
    return train_paced_controller(refresh_values, scenario.seed, file_cache)


def make_device_serving_stack(world: World, ranker_name: str, models: ArmModels) -> ServingStack:
    """Return the serving stack of an arm with the ranker `ranker_name` and the `device` policy."""
    return make_serving_stack(world, Arm(cloud=ranker_name, policy="device"), models)


def simulate_on_idle_fleet(
    world: World,
    period: Period,
    user_ids: Ints,
    serving_stack: ServingStack,
    logged_user_count: int = ALL_USERS,
) -> RolloutResult:
    """Simulate `period` for one group of users, on a fleet without queueing."""
    group = ArmGroup(user_ids, serving_stack, IdleFleet(world.scenario))
    return simulate_period(world, period, {"all": group}, logged_user_count)["all"]


def simulate_warmup(
    world: World, period: Period, user_ids: Ints, logged_user_count: int = ALL_USERS
) -> RolloutResult:
    """Simulate `period` with the logging ranker, exploration, and the `cloud` policy."""
    scenario = world.scenario
    ranker = ExplorationRanker(
        world.create_logging_ranker(), scenario.training.exploration, scenario.seed
    )
    serving_stack = ServingStack(create_retriever(world), ranker, ConstantPolicy(Mechanism.CLOUD))
    return simulate_on_idle_fleet(world, period, user_ids, serving_stack, logged_user_count)


def _collect_warmup_log(world: World, first_training_page: Literal[0, 1] = 0) -> Log:
    """Simulate the warm-up, and return its log.

    Raises:
        InputError: Too few pages have an index of at least `first_training_page`.
    """
    period = Period.create_warmup(world.scenario)
    log = simulate_warmup(world, period, np.arange(period.user_count)).log
    first_item_by_page = log.items[:, :: log.page_size]
    page_count = np.count_nonzero(first_item_by_page[:, first_training_page:] != NO_ITEM)
    if page_count < _MIN_EXAMPLE_COUNT:
        unit = "pages after a session's first" if first_training_page else "pages"
        raise InputError(
            f"training: the warm-up logged too few {unit} to train on ({page_count}, of at least "
            f"{_MIN_EXAMPLE_COUNT}). Increase training.warmup_users. Also check that a scene is "
            "online before the test, that responses arrive within serving.timeout_ms, and that a "
            "feed is longer than one page."
        )
    return log
