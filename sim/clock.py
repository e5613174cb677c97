"""Simulated time, in seconds from the midnight at which the test starts."""

from dataclasses import dataclass

from scenarios.schema import Scenario

HOUR_S = 3_600.0
DAY_S = 24 * HOUR_S


@dataclass(frozen=True)
class Period:
    """A range of days to simulate, where day 0 is the test's first, and its number of users."""

    days: range
    user_count: int

    @property
    def start_s(self) -> float:
        return self.days.start * DAY_S

    @property
    def end_s(self) -> float:
        return self.days.stop * DAY_S

    @classmethod
    def create_warmup(cls, scenario: Scenario) -> Period:
        """Return the warm-up, which ends when the randomized period starts."""
        training = scenario.training
        end_day = -training.randomized_days
        return cls(range(end_day - training.warmup_days, end_day), training.warmup_users)

    @classmethod
    def create_cuped(cls, scenario: Scenario) -> Period:
        """Return CUPED's pre-period: the last days of the warm-up, with the test's users."""
        days = cls.create_warmup(scenario).days
        return cls(days[max(len(days) - scenario.cuped_days, 0) :], scenario.users.count)

    @classmethod
    def create_randomized(cls, scenario: Scenario) -> Period:
        """Return the period of randomized mechanisms, which ends when the test starts."""
        return cls(range(-scenario.training.randomized_days, 0), scenario.training.randomized_users)

    @classmethod
    def create_experiment(cls, scenario: Scenario) -> Period:
        """Return the period of the test itself."""
        return cls(range(scenario.days), scenario.users.count)
