"""The assignment of arms to the periods of a switchback experiment."""

from dataclasses import dataclass

import numpy as np

from scenarios.schema import Scenario
from sim.arrays import Floats, Ints
from sim.clock import DAY_S
from sim.randomness import KeyedRng


@dataclass(frozen=True)
class SwitchbackSchedule:
    """The arm that serves all users in each period."""

    arm_indices: Ints  # [periods]
    period_s: float
    washout_s: float

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> SwitchbackSchedule:
        """Randomize the arms in blocks of one day per arm.

        Within a block, each time of day gets every arm once, in random order.
        """
        period_s = 60 * scenario.switchback.period_minutes
        periods_per_day = round(DAY_S / period_s)
        arm_count = len(scenario.arms)
        block_count = -(-scenario.days // arm_count)
        rng = KeyedRng.from_seed(scenario.seed, "turns").split(block_count)
        permutations = rng.split(periods_per_day).split(arm_count).sample_uniform().argsort()
        arms_by_day = permutations.transpose(0, 2, 1).reshape(-1, periods_per_day)[: scenario.days]
        return cls(arms_by_day.ravel(), period_s, scenario.switchback.washout_s)

    def get_arm_indices(self, time_s: Floats) -> Ints:
        """Return the index of the arm that serves a session that starts at each `time_s`."""
        return self.arm_indices.take((time_s // self.period_s).astype(int), mode="clip")

    def get_period_indices(self, time_s: Floats) -> Ints:
        """Return the period of a session that starts at each `time_s`, or -1 during a washout."""
        period_indices, offset_s = np.divmod(time_s, self.period_s)
        return np.where(offset_s < self.washout_s, -1, period_indices).astype(np.int32)
