"""Estimate the share of a simulation that is done, over all its replicates."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

from cygnet.analysis.replicate_size import LATER_USER_COUNTS
from cygnet.display.progress import TOTAL_STAGE, TOTAL_STEP_COUNT
from cygnet.execution.progress import ProgressCallback
from cygnet.pipeline.rollout import estimate_rollout_cost
from cygnet.pipeline.training import estimate_training_cost
from scenarios.schema import Scenario

# Rough durations on two cores, for one unit of cost and one user-day.
_TRAINING_S_PER_USER_DAY = 1e-4
_ROLLOUT_S_PER_USER_DAY = 3e-5
_FIXED_COST_USER_COUNT = 1_500  # The fixed cost of a rollout equals that of this many users.


class Phase(IntEnum):
    TRAINING = 0
    ROLLOUTS = 1


class TotalProgress:
    """Reports `TOTAL_STAGE`, with each phase of each replicate weighted by its duration.

    The durations are rough guesses until the first replicate has measured them. From then on they
    reflect the machine, and what is in the cache. The methods are thread-safe.
    """

    def __init__(self, scenario: Scenario, report_progress: ProgressCallback) -> None:
        self._report_progress = report_progress
        self._first_user_count = scenario.users.count
        self._lock = threading.Lock()
        training = scenario.training
        training_cost = sum(map(estimate_training_cost, scenario.arms.values()))
        rollout_cost = sum(estimate_rollout_cost(scenario, name) for name in scenario.arms)
        warmup_user_days = training.warmup_users * training.warmup_days
        test_user_days = (scenario.users.count + _FIXED_COST_USER_COUNT) * scenario.days
        self._first_durations_s = np.array(
            [
                training_cost * warmup_user_days * _TRAINING_S_PER_USER_DAY,
                rollout_cost * test_user_days * _ROLLOUT_S_PER_USER_DAY,
            ]
        )
        # Both have the shape [phases, replicates].
        self._relative_durations = np.ones((len(Phase), scenario.replicates))
        self._shares_done = np.zeros((len(Phase), scenario.replicates))
        self.set_later_user_count(min(LATER_USER_COUNTS[0], scenario.users.count))

    def set_later_user_count(self, user_count: int) -> None:
        self._relative_durations[Phase.ROLLOUTS, 1:] = (user_count + _FIXED_COST_USER_COUNT) / (
            self._first_user_count + _FIXED_COST_USER_COUNT
        )

    @contextmanager
    def track_phase(self, phase: Phase, replicate_index: int) -> Iterator[Callable[[float], None]]:
        """Yield a function that receives the share of this phase that is done."""

        def set_share_done(share: float) -> None:
            with self._lock:
                self._shares_done[phase, replicate_index] = share
                durations_s = self._first_durations_s[:, None] * self._relative_durations
                total_share = np.average(self._shares_done, weights=durations_s)
                step_count = round(TOTAL_STEP_COUNT * float(total_share))
                self._report_progress(TOTAL_STAGE, step_count, TOTAL_STEP_COUNT)

        start_time_s = time.monotonic()
        set_share_done(0)
        yield set_share_done
        if replicate_index == 0:
            self._first_durations_s[phase] = max(time.monotonic() - start_time_s, 1e-3)
        set_share_done(1)
