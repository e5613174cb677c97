"""Simulate one replicate with its trained models, and assemble the tables of its experiment."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cloud.serving.fleet import RefreshDemand
from cygnet.analysis.categoricals import make_categorical
from cygnet.analysis.experiment_data import (
    SEGMENT_PREFIX,
    ArmDesign,
    ExperimentData,
    ExperimentDesign,
)
from cygnet.analysis.metrics import (
    PRE_PERIOD_PREFIX,
    AnalysisPlan,
    classify_activity,
    compute_pre_period_totals,
)
from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.scores import ScoresNotice
from cygnet.analysis.report_warnings import iter_scenario_warnings
from cygnet.analysis.serving_metrics import LATENCY_QUANTILES
from cygnet.analysis.strata import build_period_table
from cygnet.execution.workers import Workers
from cygnet.ingestion.log_writer import LogWriter
from cygnet.pipeline.metering import ServiceMeter
from cygnet.pipeline.pretest import make_pretest_scenario, simulate_warmup
from cygnet.pipeline.recording import ExperimentRecorder, ViewArmKey, build_session_frame
from cygnet.pipeline.rollout import TrainedArtifacts, assign_users_to_arms, simulate_experiment
from cygnet.pipeline.rollout_cache import RolloutCache
from cygnet.pipeline.score_table import ScoreTableRanker
from scenarios.schema import Scenario
from sim.arrays import Ints
from sim.clock import DAY_S, Period
from sim.engine import split_into_shards
from sim.observations import Log
from sim.scenes import SceneCalendar
from sim.switchback import SwitchbackSchedule
from sim.users import compute_sessions_per_active_day, generate_users
from sim.world import World


class SimulationResult(NamedTuple):
    """The results of the first replicate.

    Attributes:
        experiment_data: The experiment's tables. Later replicates contribute only to its
            `replicate_values` and `scene_variances`.
        artifacts: The models and latency tables of the arms.
        traces: The log of the traced users in each arm's full rollout.
    """

    experiment_data: ExperimentData
    artifacts: TrainedArtifacts
    traces: dict[str, Log]


def simulate_replicate(
    scenario: Scenario,
    artifacts: TrainedArtifacts,
    workers: Workers,
    on_progress: Callable[[float], None],
    *,
    include_split_test: bool = False,
    include_pre_period: bool = False,
    include_serving_metrics: bool = False,
    log_writer: LogWriter | None = None,
) -> SimulationResult:
    """Simulate the full rollouts of the single replicate `scenario`.

    Args:
        scenario: The replicate.
        artifacts: Its arms' models and latency tables.
        workers: The pool that runs the tasks.
        on_progress: Receives the share of the rollouts that have finished.
        include_split_test: Whether to simulate the split test too.
        include_pre_period: Whether to simulate the days from which CUPED takes its covariates.
        include_serving_metrics: Whether to compute load, latency and the GPUs that each arm needs.
        log_writer: A destination for the split test's impressions.
    """
    recorder = ExperimentRecorder(scenario, log_writer)

    def simulate_test_period() -> None:
        simulate_experiment(
            scenario,
            artifacts,
            workers,
            recorder.record_shard,
            on_progress,
            include_split_test,
            log_split_test=log_writer is not None,
        )

    def build_users() -> pd.DataFrame:
        pre_period = _simulate_pre_period(scenario, workers) if include_pre_period else None
        return _build_user_table(scenario, pre_period)

    _, users = workers.run_pair(simulate_test_period, build_users)

    hours = latencies = pd.DataFrame()
    gpu_counts = {}
    if include_serving_metrics:
        views = ("split", "truth") if include_split_test else ("truth",)
        demands: dict[ViewArmKey, RefreshDemand] = {
            (view, arm): RefreshDemand.merge(recorder.refresh_demands[view, arm])
            for view in views
            for arm in scenario.arms
        }
        meters = {
            arm: ServiceMeter(scenario.select_arm(arm), artifacts.latency_tables[arm])
            for arm in scenario.arms
        }
        hours = _build_hourly_table(meters, demands, recorder.hourly_counts)
        latencies = _build_latency_table(scenario, meters, demands)
        gpu_counts = {arm: meters[arm].find_min_gpu_count(demands["truth", arm]) for arm in meters}
    experiment = ExperimentData(
        design=_build_design(scenario, artifacts, gpu_counts),
        sessions=recorder.session_writer.finish(),
        users=users,
        calendar=_build_calendar_table(recorder.calendar),
        exposure=recorder.build_exposure_table(),
        replicate_values=pd.DataFrame(),
        periods=_build_switchback_periods(scenario),
        scenario=scenario,
        hours=hours,
        latencies=latencies,
    )
    traces = {arm: Log.concatenate(logs) for arm, logs in recorder.traces.items()}
    return SimulationResult(experiment, artifacts, traces)


def _build_design(
    scenario: Scenario, artifacts: TrainedArtifacts, gpu_counts: dict[str, int | None]
) -> ExperimentDesign:
    users = scenario.users
    return ExperimentDesign(
        name=scenario.name,
        days=scenario.days,
        arms={
            name: ArmDesign(
                label=scenario.get_arm_label(name),
                share=scenario.shares[name],
                epsilon=arm.epsilon,
                gpus_needed=gpu_counts.get(name),
            )
            for name, arm in scenario.arms.items()
        },
        unit="period" if scenario.design == "switchback" else "user",
        plan=AnalysisPlan(guardrails=("orders_per_user",) if scenario.behaviour.order_rate else ()),
        real_sessions_per_day=users.daily_active * compute_sessions_per_active_day(users),
        notices=[*iter_scenario_warnings(scenario), *_iter_coverage_notices(scenario, artifacts)],
    )


def _iter_coverage_notices(scenario: Scenario, artifacts: TrainedArtifacts) -> Iterator[Notice]:
    """Yield a notice for each arm whose score table has coverage gaps."""
    for arm, models in artifacts.models.items():
        if isinstance(models.cloud, ScoreTableRanker) and models.cloud.coverage.has_gaps:
            yield create_notice(
                ScoresNotice.SCORE_COVERAGE_GAPS,
                arm=scenario.get_arm_label(arm),
                **models.cloud.coverage._asdict(),
            )


def _build_hourly_table(
    meters: dict[str, ServiceMeter],
    demands: dict[ViewArmKey, RefreshDemand],
    hourly_counts: dict[ViewArmKey, pd.DataFrame],
) -> pd.DataFrame:
    """Return the load, the latency and the request counts, by view, arm and hour."""
    frames = {
        (view, arm): meters[arm].compute_hourly_metrics(demand).join(hourly_counts[view, arm])
        for (view, arm), demand in demands.items()
    }
    return _stack_frames(frames, ["view", "arm"])


def _build_latency_table(
    scenario: Scenario, meters: dict[str, ServiceMeter], demands: dict[ViewArmKey, RefreshDemand]
) -> pd.DataFrame:
    """Return the latency quantiles by view, arm, network class and hour."""
    frames = {}
    for network in scenario.network.classes:
        for (view, arm), demand in demands.items():
            metrics = meters[arm].with_network(network).compute_hourly_metrics(demand)
            frames[view, arm, network] = metrics[["hour", *LATENCY_QUANTILES]]
    return _stack_frames(frames, ["view", "arm", "network"])


def _stack_frames(frames: dict[Any, pd.DataFrame], key_columns: list[str]) -> pd.DataFrame:
    """Concatenate `frames`, whose tuple keys become the categorical `key_columns`."""
    stacked: pd.DataFrame = pd.concat(frames, names=key_columns).droplevel(-1).reset_index()
    return stacked.astype(dict.fromkeys(key_columns, "category"))


def _build_switchback_periods(scenario: Scenario) -> pd.DataFrame:
    """Return one row for each period of a switchback, or an empty table for another design."""
    if scenario.design != "switchback":
        return pd.DataFrame()
    schedule = SwitchbackSchedule.from_scenario(scenario)
    period_count = len(schedule.arm_indices)
    measured_fraction = 1 - schedule.washout_s / schedule.period_s
    users_per_period = scenario.users.count * measured_fraction / period_count
    start_s = schedule.period_s * np.arange(period_count)
    return build_period_table(start_s, schedule.arm_indices, list(scenario.arms), users_per_period)


def _simulate_pre_period(scenario: Scenario, workers: Workers) -> pd.DataFrame | None:
    """Return each user's totals in the pre-period, or None if it has no sessions."""
    if not scenario.cuped_days:
        return None
    max_shard_size = scenario.compute_max_shard_size(len(Period.create_cuped(scenario).days))

    def simulate_shards() -> pd.DataFrame:
        tasks = [
            partial(_simulate_pre_period_shard, scenario, user_ids)
            for user_ids in split_into_shards(scenario.users.count, max_shard_size)
        ]
        return pd.concat(workers.run_stage("Simulating the pre-period", tasks))

    cache = RolloutCache(scenario, workers.accelerator)
    totals = cache.get_or_simulate_pre_period(max_shard_size, simulate_shards)
    return totals.reindex(range(scenario.users.count), fill_value=0) if len(totals) else None


def _simulate_pre_period_shard(scenario: Scenario, user_ids: Ints) -> pd.DataFrame:
    world = World.build(make_pretest_scenario(scenario))
    period = Period.create_cuped(scenario)
    sessions = simulate_warmup(world, period, user_ids, logged_user_count=0).sessions
    return compute_pre_period_totals(build_session_frame(scenario, period, sessions))


def _build_user_table(scenario: Scenario, pre_period: pd.DataFrame | None) -> pd.DataFrame:
    """Return one row per user, with the arm, the segments and any `pre_period` totals."""
    user_ids = np.arange(scenario.users.count)
    population = generate_users(scenario, user_ids)
    arm_indices = np.full(len(user_ids), -1)  # -1 marks a user who is in no arm.
    if scenario.design == "split":
        for arm_index, arm_user_ids in enumerate(assign_users_to_arms(scenario, user_ids).values()):
            arm_indices[arm_user_ids] = arm_index
    arms = make_categorical(arm_indices, scenario.arms)
    users = pd.DataFrame({"arm": arms, "weight": 1, "first_day": 0})
    users[SEGMENT_PREFIX + "network"] = make_categorical(
        population.network_class, scenario.network.classes
    )
    users[SEGMENT_PREFIX + "phone"] = make_categorical(
        population.device_class, scenario.phones.classes
    )
    if pre_period is None:
        return users
    impression_counts = pre_period[PRE_PERIOD_PREFIX + "impressions"].to_numpy()
    users[SEGMENT_PREFIX + "activity"] = classify_activity(impression_counts)
    return users.join(pre_period)


def _build_calendar_table(calendar: SceneCalendar) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "scene": pd.array(calendar.name, dtype=str),
            "online_day": calendar.online_s / DAY_S,
            "offline_day": calendar.offline_s / DAY_S,
            "traffic": calendar.traffic,
            "cold": calendar.is_cold,
        }
    )
