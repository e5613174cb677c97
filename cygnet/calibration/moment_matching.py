"""Find the settings under which a simulated log has the statistics of the real one.

Traffic and user activity are estimated directly. Settings that depend on the ranker are found by
simulating the log's days, and moving each setting by the remaining difference.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from controller.policies import ConstantPolicy
from cygnet.calibration.log_preparation import CalibrationLog
from cygnet.calibration.log_statistics import LogStatistics
from cygnet.calibration.preferences.base import MatchingStage, PreferencePair
from cygnet.calibration.scenario_fit import ScenarioFit
from cygnet.execution.workers import Workers
from cygnet.ingestion.log_writer import build_impression_frame
from cygnet.pipeline.arms import TrainedRanker, make_ranker
from cygnet.pipeline.pretest import simulate_on_idle_fleet
from cygnet.pipeline.training import Trainer
from cygnet.stats.estimates import Estimate
from scenarios.loader import load_scenario
from scenarios.schema import EngineSettings, Scenario
from sim.arrays import Floats, Ints
from sim.clock import Period
from sim.engine import split_into_shards
from sim.protocols import Mechanism, ServingStack
from sim.records import RolloutResult
from sim.retrieval import create_retriever
from sim.world import World

_ARM_NAME = "logged"
_MAX_SHARD_SIZE = 10_000
_WINDOW_MINUTES = 480
_REFIT_ROUND_COUNT = 2


class HoldoutPrediction(NamedTuple):
    """What the fit to the training days predicts for the held-out days."""

    statistics: LogStatistics
    ctr_by_scene: Floats  # the expected CTR, or NaN for a scene without impressions
    auc: Estimate | None  # the click model's AUC, if user preferences are fitted


def fit_scenario(
    log: CalibrationLog, preferences: PreferencePair, control_ranker: str, workers: Workers
) -> tuple[ScenarioFit, HoldoutPrediction]:
    """Fit the training days, predict the held-out days, and then refit on all days."""
    fit = ScenarioFit.from_statistics(log.metadata, log.training_statistics, preferences.holdout)
    stages = preferences.holdout.list_matching_stages(control_ranker)
    for stage in stages:
        fit = _match_moments(fit, stage, workers)

    ranker = stages[-1].ranker
    statistics, ctr_by_scene = _simulate_log_days(
        fit, log.held_out_days, ranker, workers.with_stage_prefix("Held-out days")
    )
    holdout = HoldoutPrediction(statistics, ctr_by_scene, preferences.holdout.report.held_out_auc)

    fit = fit.with_statistics(log.full_statistics, preferences.full)
    return _match_moments(fit, MatchingStage(ranker, _REFIT_ROUND_COUNT), workers), holdout


def _match_moments(fit: ScenarioFit, stage: MatchingStage, workers: Workers) -> ScenarioFit:
    """Alternate between simulating the days that `fit` covers and adjusting its parameters."""
    days = range(fit.statistics.hour_count // 24)
    for round_number in range(1, stage.round_count + 1):
        round_workers = workers.with_stage_prefix(
            f"{len(days)} days with {stage.ranker}, round {round_number} of {stage.round_count}"
        )
        fit = fit.adjust_parameters(*_simulate_log_days(fit, days, stage.ranker, round_workers))
    return fit


def _simulate_log_days(
    fit: ScenarioFit, days: range, ranker: str, workers: Workers
) -> tuple[LogStatistics, Floats]:
    """Simulate `days` of the log, and return their statistics and each scene's expected CTR."""
    log_day_count, scene_names = fit.metadata.day_count, fit.metadata.scene_names
    settings = fit.build_settings(first_day=log_day_count, day_count=1)
    scenario = load_scenario(settings | {"arms": {_ARM_NAME: {"cloud": ranker}}}).model_copy(
        update={"engine": EngineSettings(window_minutes=_WINDOW_MINUTES)}
    )
    model = Trainer(scenario, workers).get_or_train_ranker(scenario.arms[_ARM_NAME].ranker_settings)
    # The test starts when the log ends, so the log's days are negative in the scenario.
    period = Period(
        range(days.start - log_day_count, days.stop - log_day_count), fit.matching_user_count
    )
    tasks = [
        partial(_simulate_shard, scenario, period, model, user_ids)
        for user_ids in split_into_shards(period.user_count, _MAX_SHARD_SIZE)
    ]
    world = World.build(scenario)
    rollout = RolloutResult.merge(workers.run_stage("Simulating", tasks))

    simulated_log = build_impression_frame(world, rollout.log, is_trace=True)
    simulated_log["scene"] = simulated_log["scene"].cat.set_categories(scene_names)
    sessions = rollout.sessions
    scene_indices = pd.Index(scene_names).get_indexer(pd.Index(world.calendar.name))[sessions.scene]
    expected_clicks = np.bincount(scene_indices, sessions.expected_clicks, len(scene_names))
    impressions = np.bincount(scene_indices, sessions.impressions, len(scene_names))
    expected_ctr = expected_clicks / np.where(impressions > 0, impressions, np.nan)
    return LogStatistics.from_log(simulated_log, period.days), expected_ctr


def _simulate_shard(
    scenario: Scenario, period: Period, model: TrainedRanker | None, user_ids: Ints
) -> RolloutResult:
    world = World.build(scenario)
    serving_stack = ServingStack(
        create_retriever(world),
        make_ranker(world, scenario.arms[_ARM_NAME].cloud, model),
        ConstantPolicy(Mechanism.CLOUD),
    )
    return simulate_on_idle_fleet(world, period, user_ids, serving_stack)
