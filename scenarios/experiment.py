"""The settings of a switchback experiment."""

from typing import Self

from pydantic import Field, model_validator

from scenarios.fields import SettingsSection

_MINUTES_PER_DAY = 1_440


def get_default_washout_minutes(period_minutes: float) -> float:
    """Return a tenth of `period_minutes`, capped at 5 minutes."""
    return min(period_minutes / 10, 5)


class SwitchbackSettings(SettingsSection):
    """The length of a switchback's periods and of their washout."""

    period_minutes: int = Field(60, ge=5, le=_MINUTES_PER_DAY)
    """The length of a period, during which one arm serves all users. It must divide 1,440, the
    minutes in a day."""
    washout_minutes: float | None = Field(None, ge=0)
    """Sessions that start within this many minutes of a period's start are excluded. The default
    is a tenth of the period, and at most 5 minutes."""

    @property
    def washout_s(self) -> float:
        """The washout in seconds, with the default applied."""
        if self.washout_minutes is None:
            return 60 * get_default_washout_minutes(self.period_minutes)
        return 60 * self.washout_minutes

    @model_validator(mode="after")
    def _check_period_length(self) -> Self:
        if _MINUTES_PER_DAY % self.period_minutes:
            raise ValueError(
                f"period_minutes must divide {_MINUTES_PER_DAY:,}, got {self.period_minutes}."
            )
        if self.washout_s >= 60 * self.period_minutes:
            raise ValueError(
                f"washout_minutes must be less than period_minutes ({self.period_minutes}), "
                f"got {self.washout_minutes:g}."
            )
        return self
