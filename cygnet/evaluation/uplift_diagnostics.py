"""Uplift diagnostics for a scenario's controllers, on users that they were not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from cloud.runtime import OnnxModel
from controller.diagnostics import (
    QINI_SHARES,
    ProbedDecisions,
    UpliftProbePolicy,
    compute_qini_curve,
)
from controller.features import ControllerEncoder, ControllerInputs
from controller.randomized import LoggedDecisions
from cygnet.analysis.reports.diagnosis import DiagnosisReport, UpliftGroup, UpliftReport
from cygnet.execution.workers import Workers
from cygnet.pipeline import pretest
from cygnet.pipeline.arms import ArmModels
from cygnet.pipeline.training import Trainer
from cygnet.stats.estimates import Estimate
from scenarios.loader import load_scenario
from scenarios.schema import Scenario
from sim.arrays import Floats, Ints, RowBatch
from sim.clock import Period
from sim.engine import split_into_shards
from sim.protocols import Mechanism
from sim.world import World

_GROUP_COUNT = 5


@dataclass(frozen=True)
class _TrueUplifts(RowBatch):
    """One row for each decision that was simulated both as a re-fresh and on the device."""

    click_features: Floats  # The controller's inputs at the decision.
    state_features: Floats
    horizon_uplift: Floats  # In clicks within the controller's horizon.
    session_uplift: Floats  # In the expected clicks of the whole session.


def diagnose_controllers(scenario: Scenario, workers: Workers) -> DiagnosisReport:
    """Return the Qini curve and the predicted and true uplifts of `meta` and of `paced`."""
    arm = scenario.arm_to_tune
    settings = scenario.controller
    trainer = Trainer(scenario, workers)
    pretest_scenario = trainer.make_arm_pretest_scenario(arm)
    paced_models = trainer.get_or_train_models({"paced": arm.with_policy("paced")})["paced"]
    training_decisions = trainer.get_or_label_decisions(arm).decisions
    held_out, uplifts = _simulate_held_out_users(
        pretest_scenario,
        arm.ranker_settings.name,
        replace(paced_models, controller=None),
        settings.horizon,
        workers,
    )

    inputs = ControllerInputs.concatenate(
        [held_out.inputs, ControllerInputs(uplifts.click_features, uplifts.state_features)]
    )
    task = partial(
        _predict_meta_scores, training_decisions, settings.learner, pretest_scenario.seed, inputs
    )
    (meta_scores,) = workers.run_stage("Scoring the uplift model", [task])
    assert paced_models.controller is not None
    paced_scores = OnnxModel(paced_models.controller.int8).run(vars(inputs), chunk_size=1_024)
    meta_report = _build_uplift_report(
        meta_scores, held_out, held_out.outcome, uplifts.horizon_uplift, settings.horizon
    )
    paced_report = _build_uplift_report(
        paced_scores, held_out, held_out.remaining_click_count, uplifts.session_uplift, horizon=None
    )
    return DiagnosisReport(models={"meta": meta_report, "paced": paced_report})


def _simulate_held_out_users(
    scenario: Scenario, ranker_name: str, models: ArmModels, horizon: int, workers: Workers
) -> tuple[LoggedDecisions, _TrueUplifts]:
    """Return the randomized decisions and the true uplifts of users outside the training set."""
    user_count = scenario.training.randomized_users
    # The controllers were trained on the user ids below `user_count`. Telling two controllers apart
    # takes more users than training one.
    shards = [
        user_count + user_ids
        for user_ids in split_into_shards(2 * user_count, pretest.RANDOMIZED_USERS_PER_SHARD)
    ]
    arguments = (scenario, ranker_name, models, horizon)
    decision_shards = workers.run_stage(
        "Simulating held-out users",
        [partial(pretest.collect_randomized_decisions, *arguments, shard) for shard in shards],
    )
    decisions = pretest.merge_decisions(decision_shards)
    uplift_shards = workers.run_stage(
        "Simulating both actions of each decision",
        [partial(_measure_true_uplifts, *arguments, shard) for shard in shards],
    )
    return decisions, _TrueUplifts.concatenate(
        [shard for shard in uplift_shards if shard is not None]
    )


def _measure_true_uplifts(
    scenario: Scenario, ranker_name: str, models: ArmModels, horizon: int, user_ids: Ints
) -> _TrueUplifts | None:
    """Simulate the users with each action forced, and return the differences in their clicks.

    Returns None if the users reach no decision.
    """
    # Without loyalty, one session's outcome does not decide whether the next takes place.
    world = World.build(load_scenario(scenario, {"behaviour.loyalty": 0}))
    serving_stack = pretest.make_device_serving_stack(world, ranker_name, models)
    period = Period.create_randomized(scenario)
    decisions, horizon_clicks, session_clicks = [], [], []
    for action in (Mechanism.DEVICE, Mechanism.REFRESH):
        policy = UpliftProbePolicy(action, ControllerEncoder.from_world(world), scenario.seed)
        record = pretest.simulate_on_idle_fleet(
            world, period, user_ids, replace(serving_stack, policy=policy)
        )
        if not policy.probed_decisions:
            return None
        probed = ProbedDecisions.concatenate(policy.probed_decisions)
        log = record.log
        row_indices = log.find_row_indices(probed.session_key)
        click_counts = log.count_clicks_between(row_indices, probed.depth, probed.depth + horizon)
        decisions.append(probed)
        horizon_clicks.append(click_counts.astype(float))
        session_clicks.append(record.sessions.expected_clicks[row_indices])

    on_device, refreshed = decisions
    _, device_indices, refresh_indices = np.intersect1d(
        on_device.session_key, refreshed.session_key, return_indices=True
    )
    device_horizon_clicks, refresh_horizon_clicks = horizon_clicks
    device_session_clicks, refresh_session_clicks = session_clicks
    return _TrueUplifts(
        on_device.click_features[device_indices],
        on_device.state_features[device_indices],
        refresh_horizon_clicks[refresh_indices] - device_horizon_clicks[device_indices],
        refresh_session_clicks[refresh_indices] - device_session_clicks[device_indices],
    )


def _predict_meta_scores(
    decisions: LoggedDecisions, learner: Literal["t", "x"], seed: int, inputs: ControllerInputs
) -> Floats:
    """Fit the uplift model of `meta` to `decisions`, and return its scores for `inputs`."""
    from controller.uplift import fit_uplift_model

    return fit_uplift_model(decisions, learner, seed)(inputs)


def _build_uplift_report(
    scores: Floats,
    held_out_decisions: LoggedDecisions,
    outcomes: np.ndarray,
    true_uplifts: Floats,
    horizon: int | None,
) -> UpliftReport:
    """`scores` has a row for each of `held_out`, followed by one for each of `true_uplifts`."""
    predicted_uplifts = scores[:, Mechanism.REFRESH] - scores[:, Mechanism.DEVICE]
    curve = compute_qini_curve(
        predicted_uplifts[: len(held_out_decisions)], outcomes.astype(float), held_out_decisions
    )
    return UpliftReport(
        horizon=horizon,
        auuc=Estimate.from_standard_error(curve.auuc, curve.auuc_standard_error),
        qini=list(zip(QINI_SHARES.round(2), curve.gain, strict=True)),
        groups=list(
            _iter_uplift_groups(predicted_uplifts[len(held_out_decisions) :], true_uplifts)
        ),
    )


def _iter_uplift_groups(predicted_uplifts: Floats, true_uplifts: Floats) -> Iterator[UpliftGroup]:
    """Yield the quintiles, highest prediction first. One with under two decisions is skipped."""
    for row_indices in np.array_split(np.argsort(-predicted_uplifts, kind="stable"), _GROUP_COUNT):
        if len(row_indices) > 1:
            yield UpliftGroup(
                predicted=predicted_uplifts[row_indices].mean(),
                true=Estimate.from_samples(true_uplifts[row_indices]),
            )
