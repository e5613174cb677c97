"""Check that an arm can be exported, gather what its bundle needs, and write the bundle."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cygnet.analysis.reports.sweep import SweepPoint
from cygnet.deployment.bundle import build_bundle_files
from cygnet.execution.workers import Workers
from cygnet.pipeline.arms import ArmModels, make_serving_stack
from cygnet.pipeline.pretest import calibrate_threshold, simulate_on_idle_fleet
from cygnet.pipeline.rollout import TrainedArtifacts
from cygnet.pipeline.training import Trainer
from cygnet.store.directories import create_directory_atomically
from cygnet.store.manifest import Manifest
from scenarios.arms import Arm
from scenarios.errors import InputError, format_suggestion
from scenarios.models import PLUGIN_PREFIX
from scenarios.policies import list_policies_with
from scenarios.schema import Scenario
from sim.clock import Period
from sim.protocols import Choice, Moment, Policy
from sim.world import World

_MAX_RECORDED_USER_COUNT = 1_500


def get_exportable_arm(directory: Path, manifest: Manifest, scenario: Scenario, name: str) -> Arm:
    """Return the arm `name` of the result stored in `directory`, without its share and label.

    Raises:
        InputError: There is no such arm, it cannot be exported, or one of its model files has
            changed since the result was stored.
    """
    if name not in scenario.arms:
        suggestion = format_suggestion(name, scenario.arms)
        raise InputError(t"{directory} has no arm '{name}'. {suggestion}", "arm")
    arm = scenario.arms[name]
    if not arm.policy_spec.is_exportable:
        raise InputError(
            t"'{name}' has policy '{arm.policy}', which cannot be exported. Choose an arm with "
            t"one of these policies: {', '.join(list_policies_with('is_exportable'))}.",
            "arm",
        )
    if arm.device.startswith(PLUGIN_PREFIX) or arm.bundle:
        raise InputError(
            t"'{name}' runs a plug-in or an earlier export, so it has no files to write.", "arm"
        )
    if changed_files := manifest.find_changed_files(arm.file_paths):
        raise InputError(
            t"{Path(changed_files[0])}: has changed or is missing since {directory} was stored, so "
            t"the export would not contain the models that were tested. Restore the file, or run "
            t"the scenario again."
        )
    return arm.model_copy(update={"share": None, "label": None})


def build_arm_bundle(
    scenario: Scenario, name: str, simulated_point: SweepPoint, workers: Workers
) -> tuple[dict[str, bytes], float]:
    """Return the bundle of the arm `name` by file name, and its fixed re-fresh threshold.

    `scenario` is a single replicate, and `simulated_point` is the arm's full rollout in it.
    """
    arm = scenario.arms[name]
    world = World.build(scenario).select_arm(name)
    models = TrainedArtifacts.get_or_create(scenario, workers).models[name]
    threshold = _compute_fixed_threshold(scenario, arm, models, workers)
    decision_contexts = _record_decision_contexts(world, arm, models)
    files = build_bundle_files(world, arm, models, threshold, decision_contexts, simulated_point)
    return files, threshold


def write_bundle(store: Path, name: str, files: dict[str, bytes]) -> Path:
    """Write `files` atomically to a new directory in `store`, and return its path."""

    def write_files(directory: Path) -> None:
        for file_name, content in files.items():
            (directory / file_name).write_bytes(content)

    return create_directory_atomically(store, name, write_files)


def _compute_fixed_threshold(
    scenario: Scenario, arm: Arm, models: ArmModels, workers: Workers
) -> float:
    """Return the threshold for a phone that gets none from a gateway.

    A pacing policy has no fixed threshold of its own, so one is calibrated to spend its ε.
    """
    if arm.price is not None:
        return arm.price
    if not models.controller:
        return 0.0
    if not arm.policy_spec.has_pacing:
        return models.controller.threshold
    pretest_scenario = Trainer(scenario, workers).make_arm_pretest_scenario(arm)
    threshold = calibrate_threshold(
        pretest_scenario, arm.cloud, models, models.controller.int8, arm.epsilon or 0
    )
    return max(threshold, 0.0)


class _RecordingPolicy(Policy):
    """Delegates to another policy, and keeps a snapshot of each decision context."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.decision_contexts: list[Moment] = []

    def decide(self, decision_context: Moment) -> Choice:
        self.decision_contexts.append(decision_context.create_snapshot())
        return self._policy.decide(decision_context)


def _record_decision_contexts(world: World, arm: Arm, models: ArmModels) -> list[Moment]:
    """Return decision contexts of the arm from the days before the test, for the test vectors."""
    serving_stack = make_serving_stack(world, arm, models)
    period = Period.create_randomized(world.scenario)
    recorder = _RecordingPolicy(serving_stack.policy)
    user_ids = np.arange(min(period.user_count, _MAX_RECORDED_USER_COUNT))
    simulate_on_idle_fleet(world, period, user_ids, replace(serving_stack, policy=recorder))
    return recorder.decision_contexts
