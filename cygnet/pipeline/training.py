"""Load each arm's models from the model cache, and train only those that are missing."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cloud.runtime import FileCache
from cloud.serving.replica import LOAD_GRID, LatencyTable, Replica
from cloud.trained_model import TrainedCloudModel
from controller.inference import TrainedController
from controller.paced import TrainedPacedController
from cygnet.execution.memory import require_memory
from cygnet.execution.workers import Workers
from cygnet.pipeline import pretest
from cygnet.pipeline.arms import ArmModels, TrainedRanker
from cygnet.pipeline.cache import DiskCache
from cygnet.pipeline.device_model_loader import (
    load_bundle_models,
    read_reranker_onnx,
    replace_reranker_onnx,
)
from cygnet.pipeline.plugin_loader import load_plugin
from cygnet.pipeline.score_table import ScoreTableRanker
from cygnet.plugins import TrainablePlugin
from device.inference import TrainedDeviceModel
from scenarios.arms import Arm
from scenarios.models import (
    ONNX_PREFIX,
    PLUGIN_PREFIX,
    SCORES_PREFIX,
    UNTRAINED_RANKERS,
    RankerSettings,
)
from scenarios.schema import Scenario
from sim.engine import split_into_shards
from sim.scenes import generate_calendar
from sim.world import World

_PEAK_BYTES_PER_CANDIDATE = 100  # Training needs this much for each slot of a warm-up session.
_RETRIEVER_METHODS = ("fit", "open_scene", "retrieve")
_RANKER_METHODS = ("fit", "open_scene", "score")
_RERANKER_METHODS = ("fit", "score")
_POLICY_METHODS = ("decide",)


def get_file_cache(workers: Workers) -> FileCache | None:
    """Return a cache through which tasks share files, or None if the workers are remote."""
    return DiskCache().get_or_create_bytes if workers.pool.is_local else None


def estimate_training_cost(arm: Arm) -> float:
    """Return the approximate time to train the models that `arm` adds, relative to one ranker."""
    if arm.policy_spec.is_trained:
        return 3.0
    if arm.policy_spec.has_reranker:
        return 1.5
    return 0.01 if arm.cloud in UNTRAINED_RANKERS else 1.0


class Trainer:
    """Loads or trains the models of one replicate, each after the models that it depends on.

    The methods are thread-safe. Threads that request the same model share one training task.
    """

    def __init__(self, scenario: Scenario, workers: Workers) -> None:
        self._scenario = scenario
        self._pretest_scenario = pretest.make_pretest_scenario(scenario)
        self._workers = workers
        self._disk_cache = DiskCache()
        self._file_cache = get_file_cache(workers)
        # Both are keyed by an entry's type and its cache key.
        self._memory_cache: dict[tuple[type, str], Any] = {}
        self._locks: dict[tuple[type, str], threading.Lock] = {}

    def get_or_train_models(
        self, arms: Mapping[str, Arm], on_progress: Callable[[float], None] = lambda share: None
    ) -> dict[str, ArmModels]:
        """Return the models of each of `arms`. Invalid files and plug-ins fail before training.

        `on_progress` receives the approximate share of the work that is done.
        """
        for arm in arms.values():
            self._validate_custom_models(arm)
        # The arms with the longest chains of training tasks start first.
        costs = {name: estimate_training_cost(arm) for name, arm in arms.items()}
        names = sorted(arms, key=lambda name: -costs[name])
        finished_costs = []

        def get_or_train_arm_models(name: str) -> ArmModels:
            models = self._get_or_train_arm_models(arms[name])
            finished_costs.append(costs[name])
            on_progress(sum(finished_costs) / sum(costs.values()))
            return models

        jobs = [partial(get_or_train_arm_models, name) for name in names]
        models_by_arm = dict(zip(names, self._workers.run_concurrently(jobs), strict=True))
        return {name: models_by_arm[name] for name in arms}

    def get_or_train_rankers(self, rankers: Iterable[RankerSettings]) -> list[TrainedRanker | None]:
        """Call `get_or_train_ranker` concurrently for each of `rankers`."""
        jobs = [partial(self.get_or_train_ranker, ranker) for ranker in rankers]
        return self._workers.run_concurrently(jobs)

    def get_or_train_ranker(self, ranker: RankerSettings) -> TrainedRanker | None:
        """Return the model, plug-in or score table of `ranker`, or None if it needs no training."""
        if ranker.name in UNTRAINED_RANKERS:
            return None
        if ranker.name.startswith(SCORES_PREFIX):
            file_path = ranker.name.removeprefix(SCORES_PREFIX)
            return ScoreTableRanker.from_file(file_path, World.build(self._scenario))

        def train_ranker() -> Any:
            stage = f"Training the cloud model {ranker}"
            self._check_memory()
            if (plugin := self._load_plugin(ranker.name, _RANKER_METHODS)) is not None:
                return self._fit_plugin(stage, ranker.name, plugin)
            return self._run_task(
                stage,
                pretest.train_ranker,
                self._pretest_scenario,
                ranker,
                self._workers.accelerator,
                self._file_cache,
            )

        return self._get_or_create(TrainedCloudModel, ranker, train_ranker)

    def get_or_label_decisions(self, arm: Arm) -> pretest.LabelledDecisions:
        """Return the decisions of the randomized period for `arm`, with their estimated uplifts."""
        scenario = self.make_arm_pretest_scenario(arm)
        ranker = arm.ranker_settings
        horizon = self._scenario.controller.horizon
        learner = self._scenario.controller.learner

        def label_decisions() -> pretest.LabelledDecisions:
            models = self._get_or_train_ranking_models(arm)
            shards = split_into_shards(
                scenario.training.randomized_users, pretest.RANDOMIZED_USERS_PER_SHARD
            )
            collect_decisions = partial(
                pretest.collect_randomized_decisions, scenario, ranker.name, models, horizon
            )
            shard_decisions = self._workers.run_stage(
                f"Simulating the randomized period with {ranker}",
                [partial(collect_decisions, user_ids) for user_ids in shards],
            )
            return self._run_task(
                f"Training the uplift model for {ranker}",
                pretest.estimate_uplift_labels,
                pretest.merge_decisions(shard_decisions),
                learner,
                scenario.seed,
            )

        return self._get_or_create_for_arm(
            pretest.LabelledDecisions, arm, label_decisions, horizon, learner
        )

    def make_arm_pretest_scenario(self, arm: Arm) -> Scenario:
        """Return the pretest scenario with the serving settings of `arm`, for its controller."""
        serving = self._pretest_scenario.serving.model_copy(update=arm.serving)
        return self._pretest_scenario.model_copy(update={"serving": serving})

    def get_or_measure_latency_table(self, replica: Replica) -> LatencyTable:
        """Return the latency distribution of `replica` at each load in `LOAD_GRID`."""

        def measure_latency_table() -> LatencyTable:
            tasks = [partial(LatencyTable.from_replica, replica, (load,)) for load in LOAD_GRID]
            tables = self._workers.run_stage("Simulating a GPU replica", tasks)
            return LatencyTable.concatenate(tables)

        return self._get_or_create_on_disk(
            LatencyTable, repr(replica), measure_latency_table, "the GPU replica's latency table"
        )

    def _validate_custom_models(self, arm: Arm) -> None:
        """Load the files and the plug-ins of `arm`, to raise their errors early."""
        if arm.cloud.startswith(SCORES_PREFIX):
            self.get_or_train_ranker(arm.ranker_settings)
        if arm.device.startswith(ONNX_PREFIX):
            read_reranker_onnx(Path(arm.device.removeprefix(ONNX_PREFIX)))
        if arm.bundle:
            load_bundle_models(self._scenario, arm)
        self._load_plugin(arm.retriever, _RETRIEVER_METHODS)
        self._load_plugin(arm.cloud, _RANKER_METHODS)
        self._load_plugin(arm.device, _RERANKER_METHODS)
        self._load_plugin(arm.policy, _POLICY_METHODS)

    def _get_or_train_arm_models(self, arm: Arm) -> ArmModels:
        if arm.bundle:
            models = load_bundle_models(self._scenario, arm)
            models = replace(models, cloud=self.get_or_train_ranker(arm.ranker_settings))
        elif arm.policy_spec.has_reranker:
            models = self._get_or_train_ranking_models(arm)
        else:
            models = ArmModels(self.get_or_train_ranker(arm.ranker_settings))
        if arm.policy_spec.is_trained and not arm.bundle:
            get_controller = {
                "meta": self._get_or_train_meta_controller,
                "paced": self._get_or_train_paced_controller,
            }[arm.policy]
            models = replace(models, controller=get_controller(arm))
        if (retriever := self._load_plugin(arm.retriever, _RETRIEVER_METHODS)) is not None:
            stage = f"Training the retriever {arm.retriever}"
            retriever = self._fit_plugin(stage, arm.retriever, retriever)
        policy = self._load_plugin(arm.policy, _POLICY_METHODS)
        return replace(models, custom_policy=policy, custom_retriever=retriever)

    def _get_or_train_ranking_models(self, arm: Arm) -> ArmModels:
        """Return the cloud ranker and the device re-ranker of `arm`."""
        ranker = arm.ranker_settings
        ranker_model = self.get_or_train_ranker(ranker)
        if (plugin := self._load_plugin(arm.device, _RERANKER_METHODS)) is not None:
            stage = f"Training the re-ranker {arm.device}"
            fit_reranker = partial(self._fit_plugin, stage, arm.device, plugin)
            reranker: Any = self._get_or_create_for_arm(object, arm, fit_reranker)
            return ArmModels(ranker_model, custom_reranker=reranker)

        def train_reranker() -> TrainedDeviceModel:
            self._check_memory()
            return self._run_task(
                f"Training the device model for {ranker}",
                pretest.train_reranker_on_warmup,
                self._pretest_scenario,
                ranker.name,
                ranker_model,
                arm.device_kb,
                self._file_cache,
            )

        device = self._get_or_create(TrainedDeviceModel, ranker, train_reranker, arm.device_kb)
        if arm.device.startswith(ONNX_PREFIX):
            device = replace_reranker_onnx(Path(arm.device.removeprefix(ONNX_PREFIX)), device)
        return ArmModels(ranker_model, device)

    def _get_or_train_paced_controller(self, arm: Arm) -> TrainedController:
        def train_controller() -> TrainedPacedController:
            return self._run_task(
                f"Training the paced policy for {arm.ranker_settings}",
                pretest.build_paced_controller,
                self.make_arm_pretest_scenario(arm),
                arm.cloud,
                self._get_or_train_ranking_models(arm),
                self._file_cache,
            )

        return self._get_or_create_for_arm(TrainedPacedController, arm, train_controller)

    def _get_or_train_meta_controller(self, arm: Arm) -> TrainedController:
        epsilon = arm.epsilon or 0.0
        settings = self._scenario.controller

        def train_controller() -> TrainedController:
            return self._run_task(
                f"Training the meta controller for {arm.ranker_settings} at ε = {epsilon}",
                pretest.build_meta_controller,
                self.make_arm_pretest_scenario(arm),
                arm.cloud,
                self._get_or_train_ranking_models(arm),
                self.get_or_label_decisions(arm),
                epsilon,
                settings.smoothing,
                self._file_cache,
            )

        return self._get_or_create_for_arm(
            TrainedController, arm, train_controller, epsilon, settings
        )

    def _check_memory(self) -> None:
        """Raise `InputError` if the warm-up does not fit in each training worker's memory."""
        pool = self._workers.pool
        if not pool.is_local:  # The memory of a cluster's workers is unknown.
            return
        scenario = self._scenario
        user_days = scenario.training.warmup_users * scenario.training.warmup_days
        session_count = user_days * scenario.users.sessions_per_day
        ranker_count = len({arm.ranker_settings for arm in scenario.arms.values()})
        require_memory(
            bytes_per_task=_PEAK_BYTES_PER_CANDIDATE * session_count * scenario.slot_count,
            concurrency=min(pool.worker_count, ranker_count * scenario.replicates),
            description="Training on the warm-up",
            setting_names="training.warmup_users or training.warmup_days",
        )

    def _load_plugin(self, setting_value: str, required_methods: tuple[str, ...]) -> Any:
        """Return the plug-in that `setting_value` names, or None if it is not `plugin:NAME`."""
        if not setting_value.startswith(PLUGIN_PREFIX):
            return None
        return load_plugin(setting_value, self._workers.plugins, required_methods)

    def _fit_plugin(self, stage: str, reference: str, plugin: TrainablePlugin) -> Any:
        scene_names = list(generate_calendar(self._scenario).name)
        return self._run_task(
            stage, pretest.fit_plugin, self._pretest_scenario, reference, plugin, scene_names
        )

    def _run_task[Result, *Args](
        self, stage: str, function: Callable[[*Args], Result], *arguments: *Args
    ) -> Result:
        """Run `function(*arguments)` in a worker, as a stage with one task."""
        return self._workers.run_stage(stage, [partial(function, *arguments)])[0]

    def _get_or_create_for_arm[Entry](
        self,
        entry_type: type[Entry],
        arm: Arm,
        create_entry: Callable[[], Entry],
        *key_parts: object,
    ) -> Entry:
        """Call `_get_or_create` for an entry that also depends on the arm's device and serving."""
        return self._get_or_create(
            entry_type,
            arm.ranker_settings,
            create_entry,
            arm.device,
            arm.device_kb,
            sorted(arm.serving.items()),
            *key_parts,
            has_custom_device=arm.device != "default",
        )

    def _get_or_create[Entry](
        self,
        entry_type: type[Entry],
        ranker: RankerSettings,
        create_entry: Callable[[], Entry],
        *key_parts: object,
        has_custom_device: bool = False,
    ) -> Entry:
        """Return an entry from memory or from disk, or else call `create_entry`.

        `key_parts` must hold everything that `create_entry` reads, apart from `ranker` and the
        pretest scenario. No hash covers a plug-in or a user's file, so an entry that depends on
        one is cached only in memory.
        """
        scenario_json = self._pretest_scenario.model_dump_json()
        key = repr((scenario_json, self._workers.accelerator, ranker, key_parts))
        with self._locks.setdefault((entry_type, key), threading.Lock()):
            entry: Entry | None = self._memory_cache.get((entry_type, key))
            if entry is None:
                if has_custom_device or ranker.is_custom:
                    entry = create_entry()
                else:
                    description = f"a model for {ranker}"
                    entry = self._get_or_create_on_disk(entry_type, key, create_entry, description)
                self._memory_cache[entry_type, key] = entry
            return entry

    def _get_or_create_on_disk[Entry](
        self, entry_type: type[Entry], key: str, create_entry: Callable[[], Entry], description: str
    ) -> Entry:
        """Call `DiskCache.get_or_create`, and report any wait for its lock as a stage."""
        stage = f"Waiting for another task to create {description}"
        has_waited = False

        def report_wait() -> None:
            nonlocal has_waited
            self._workers.pool.raise_if_failed()
            if not has_waited:
                self._workers.progress(stage, 0, 1)
            has_waited = True

        entry = self._disk_cache.get_or_create(entry_type, key, create_entry, report_wait)
        if has_waited:
            self._workers.progress(stage, 1, 1)
        return entry
