"""Collect the results of an experiment's shards: totals in memory, and sessions in a file."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from cloud.serving.fleet import RefreshDemand
from cloud.serving.replica import compute_cost_per_1000_requests
from cygnet.analysis.metrics import mark_next_day_returns
from cygnet.analysis.serving_metrics import compute_hourly_counts
from cygnet.analysis.sessions import SessionWriter
from cygnet.ingestion.log_writer import LogWriter
from cygnet.pipeline.shard_result import ShardResult
from cygnet.stats.gini import compute_gini
from scenarios.schema import Scenario
from sim.arrays import NO_ITEM
from sim.clock import DAY_S, Period
from sim.observations import Log
from sim.records import ExperimentView, SessionTotals
from sim.switchback import SwitchbackSchedule
from sim.world import World

ViewArmKey = tuple[str, str]
"""An `ExperimentView` and an arm's name."""


class ExperimentRecorder:
    """Accumulates `ShardResult`s, and writes the split test's impressions to `log_writer`.

    Attributes:
        calendar: The scenes that are online during the test. Recorded scene indices refer to it.
        session_writer: The sessions of every view and arm.
        hourly_counts: The counts of requests and their outcomes in each hour.
        refresh_demands: The re-fresh demand of each shard.
        traces: The logs of the traced users in the full rollouts, by arm and shard.
    """

    def __init__(self, scenario: Scenario, log_writer: LogWriter | None) -> None:
        world = World.build(scenario)
        self._scenario = scenario
        self._log_writer = log_writer
        self._period = Period.create_experiment(scenario)
        self._is_scene_online = world.calendar.is_online_during(self._period)
        self._item_pool_mask = world.catalog.pool[self._is_scene_online] != NO_ITEM
        self._schedule = (
            SwitchbackSchedule.from_scenario(scenario) if scenario.design == "switchback" else None
        )
        # By arm, the split test's impression counts with shape [scenes, largest pool].
        self._exposure_counts: dict[str, sparse.csr_array] = {}
        self.calendar = world.calendar[self._is_scene_online]
        self.session_writer = SessionWriter()
        self.hourly_counts: dict[ViewArmKey, pd.DataFrame] = {}
        self.refresh_demands = defaultdict[ViewArmKey, list[RefreshDemand]](list)
        self.traces = {arm: list[Log]() for arm in scenario.arms}

    def record_shard(self, shard: ShardResult) -> None:
        for arm, rollout in shard.rollouts.items():
            self._record_sessions(shard.view, arm, rollout.sessions)
            self.refresh_demands[shard.view, arm].append(shard.refresh_demands[arm])
            if shard.view == "split":
                counts = rollout.exposure[self._is_scene_online]
                self._exposure_counts[arm] = counts + self._exposure_counts.get(arm, 0)
            else:
                self.traces[arm].append(rollout.log)
        if self._log_writer and shard.view == "split":
            logs = {arm: rollout.log for arm, rollout in shard.rollouts.items()}
            self._log_writer.write_shard(logs)

    def build_exposure_table(self) -> pd.DataFrame:
        """Return the Gini coefficient of the split test's item impressions, by arm and scene."""
        rows = []
        for arm, counts in self._exposure_counts.items():
            scene_indices = np.flatnonzero(counts.sum(axis=1))
            dense_counts = counts[scene_indices].toarray()
            for scene_index, item_counts in zip(scene_indices, dense_counts, strict=True):
                gini = float(compute_gini(item_counts[self._item_pool_mask[scene_index]]))
                rows.append((arm, self.calendar.name[scene_index], gini))
        return pd.DataFrame(rows, columns=["arm", "scene", "gini"])

    def _record_sessions(self, view: ExperimentView, arm: str, sessions: SessionTotals) -> None:
        arm_scenario = self._scenario.select_arm(arm)
        frame = build_session_frame(arm_scenario, self._period, sessions)
        # Convert indices into the world's calendar to indices into `self.calendar`.
        frame["scene"] = (self._is_scene_online.cumsum(dtype=np.int32) - 1)[sessions.scene]
        if self._schedule:
            frame["period"] = self._schedule.get_period_indices(sessions.start_s)
        self.session_writer.add_sessions(view, arm, frame)
        counts = compute_hourly_counts(arm_scenario, partial(getattr, sessions))
        self.hourly_counts[view, arm] = counts + self.hourly_counts.get((view, arm), 0)


def build_session_frame(
    scenario: Scenario, period: Period, sessions: SessionTotals
) -> pd.DataFrame:
    """Return one row per session, with the engine's totals and the columns that metrics need."""
    columns = dict(vars(sessions))
    day_indices = np.floor(sessions.start_s / DAY_S).astype(int) - period.days.start
    last_day_index = len(period.days) - 1
    columns |= {
        "sessions": np.ones(len(sessions), np.int8),
        "wait_ms": 1000 * columns.pop("wait_s"),
        "gpu_cost": sessions.rankings * compute_cost_per_1000_requests(scenario),
        **mark_next_day_returns(sessions.user, day_indices, sessions.start_s, last_day_index),
    }
    if not scenario.behaviour.order_rate:
        del columns["orders"], columns["expected_orders"]
    if not scenario.world_kind.has_low_support_items:
        del columns["thin_impressions"], columns["thin_clicks"]
    return pd.DataFrame(columns, copy=False)
