"""The settings of the simulated world. docs/world.md gives the reason for each default."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from scenarios.errors import format_suggestion
from scenarios.fields import Coefficient, Fraction, Name, SettingsSection
from scenarios.limits import MAX_ITEM_COUNT

# Traffic peaks at lunch and at dinner.
_DEFAULT_HOURLY_TRAFFIC = (
    *(2.0, 1.0, 0.5, 0.5, 0.5, 1.0, 2.0, 4.0, 5.0, 5.0, 8.0, 14.0),
    *(13.0, 8.0, 6.0, 6.0, 8.0, 13.0, 14.0, 11.0, 8.0, 7.0, 5.0, 3.0),
)


class UserSettings(SettingsSection):
    """The number of users, and how often and when they start sessions."""

    count: int = Field(10_000, ge=1, le=10_000_000)
    """The number of simulated users in the test."""
    daily_active: int = Field(3_000_000, ge=1, le=2_000_000_000)
    """The number of real daily active users that the simulated users represent. It sets the load on
    the fleet."""
    sessions_per_day: float = Field(0.65, gt=0, le=20)
    """The mean number of sessions per day of a user whose satisfaction is neutral."""
    activity_spread: float = Field(0.9, ge=0, le=2)
    """The log-normal σ of the session rate across users."""
    profile_noise: Fraction = 0.3
    """The fraction of the variance of a user's visible profile that is noise."""
    hourly_traffic: tuple[Annotated[float, Field(ge=0)], ...] = _DEFAULT_HOURLY_TRAFFIC
    """The relative traffic in each of the 24 hours, starting at midnight."""

    @model_validator(mode="after")
    def _check_hourly_traffic(self) -> Self:
        if len(self.hourly_traffic) != 24 or not any(self.hourly_traffic):
            raise ValueError("hourly_traffic needs 24 numbers, at least one of them above 0.")
        return self


class ItemSettings(SettingsSection):
    """The size of a generated catalog."""

    count: int = Field(10_000, ge=1, le=MAX_ITEM_COUNT)
    """The number of items in the catalog."""
    categories: int = Field(24, ge=1, le=1_000)
    """The number of item categories, such as cuisines."""


class ListedScene(SettingsSection):
    """A scene that `scenes.calendar` lists by name."""

    name: Name
    """The scene's name in results."""
    start_day: float = Field(ge=-10_000, le=10_000)
    """The time at which the scene goes online, in days from the start of the test. A negative value
    is before the test."""
    end_day: float = Field(ge=-10_000, le=10_000)
    """The time at which the scene goes offline, in days from the start of the test."""
    traffic: float = Field(1.0, gt=0, le=1e9)
    """The scene's relative traffic, where 1 is that of a median short-lived scene."""
    bias: float | None = Field(None, ge=-20, le=20)
    """The log-odds that the scene adds to every click, independent of its items and theme. By
    default it is drawn at random."""
    like: Name | None = None
    """The name of another listed scene whose theme this scene shares. In a fitted world, it also
    shares that scene's items."""
    items: tuple[Name, ...] = Field((), max_length=5_000)
    """In a fitted world, the ids of the items in a new scene's pool. By default, the pool is taken
    from all items in the log."""
    ctr: Fraction | None = None
    """The scene's click-through rate in the log that the scenario was calibrated on. A run checks
    its control arm against this value."""

    @model_validator(mode="after")
    def _check_interval(self) -> Self:
        if self.end_day <= self.start_day:
            raise ValueError(
                f"scene '{self.name}' needs an end_day after its start_day ({self.start_day:g}), "
                f"got {self.end_day:g}."
            )
        return self


class SceneSettings(SettingsSection):
    """The number, lifetimes, traffic and item pools of the scenes."""

    evergreen: int = Field(4, ge=0, le=1_000)
    """The number of scenes that are always online."""
    evergreen_traffic: float = Field(4.0, gt=0, le=1e9)
    """The median relative traffic of an evergreen scene, where 1 is that of a median short-lived
    scene."""
    per_day: float = Field(7.0, ge=0, le=200)
    """The mean number of short-lived scenes that go online each day."""
    median_days: float = Field(3.0, gt=0, le=60)
    """The median lifetime of a short-lived scene, in days."""
    traffic_spread: float = Field(1.0, ge=0, le=3)
    """The log-normal σ of traffic across scenes."""
    pool_size: int = Field(1_000, ge=1, le=MAX_ITEM_COUNT)
    """The number of items in a scene's pool, or all items if there are fewer. In a fitted world, a
    scene keeps the items with the most impressions."""
    relatedness: Fraction = 0.8
    """The correlation between the items in a scene's pool and users' preferences in that scene."""
    calendar: tuple[ListedScene, ...] = Field((), max_length=5_000)
    """Scenes that you list by name, in addition to the generated scenes."""

    @model_validator(mode="after")
    def _check_scene_names(self) -> Self:
        seen_names: set[str] = set()
        for scene in self.calendar:
            if scene.name in seen_names:
                raise ValueError(f"the calendar lists '{scene.name}' twice. Rename one of them.")
            if self._is_reserved_name(scene.name):
                raise ValueError(
                    f"the name '{scene.name}' is reserved for a generated scene. Rename the scene."
                )
            seen_names.add(scene.name)
        return self

    @model_validator(mode="after")
    def _check_like_references(self) -> Self:
        valid_names = [scene.name for scene in self.calendar if scene.like is None]
        invalid_names = {scene.like for scene in self.calendar if scene.like} - set(valid_names)
        if invalid_names:
            name = min(invalid_names)
            raise ValueError(
                f"`like` must name a listed scene that has no `like` itself, got '{name}'. "
                + format_suggestion(name, valid_names[:30])
            )
        return self

    def _is_reserved_name(self, name: str) -> bool:
        """Return whether `name` could be the key of a generated scene's random streams."""
        if self.evergreen and re.fullmatch(r"evergreen \d+", name):
            return True
        return bool(self.per_day and re.fullmatch(r"day -?\d+ #\d+", name))


class BehaviourSettings(SettingsSection):
    """The parameters of the users' clicks, orders, session lengths and return visits."""

    base_click_rate: Fraction = Field(0.035, gt=0, lt=1)
    """The probability of a click on a seen item when all the effects below are zero."""
    appeal: Coefficient = 0.5
    """The standard deviation of the log-odds of a click that an item's hidden quality adds."""
    taste: Coefficient = 0.6
    """The standard deviation of the log-odds of a click that a user's preference for an item
    adds."""
    scene_taste: Coefficient = 0.6
    """The standard deviation of the log-odds of a click that scene-specific preferences add."""
    intent: Coefficient = 2.0
    """The log-odds of a click that an item gains if it matches the session's intent exactly."""
    intent_shift: Fraction = 0.1
    """The probability that the session's intent changes on each page."""
    fatigue: Coefficient = 0.08
    """The log-odds of a click that an item loses for each item of its category on an earlier
    page."""
    position_decay: Fraction = 0.1
    """The fraction of attention that is lost with each position down a page."""
    order_rate: Fraction = 0.06
    """The probability that a click leads to an order. A match with the session's intent raises it,
    by up to a factor of 2. At 0, no order metrics are reported."""
    leave_after_click: Fraction = 0.13
    """The probability that a user leaves after a page on which they clicked."""
    leave_after_no_click: Fraction = 0.25
    """The probability that a user leaves after a page on which they did not click."""
    patience_s: float = Field(60.0, gt=0)
    """The mean time, in seconds, that a user waits for a page before abandoning the session."""
    loyalty: Fraction = 0.5
    """How strongly sessions with more clicks make a user return sooner. At 0, they have no
    effect."""


class FittedWorldSettings(SettingsSection):
    """The location of a world that `cygnet calibrate` fitted to a log."""

    folder: str | None = Field(None, min_length=1)
    """The directory of the items and users that `cygnet calibrate` fitted to a log. They replace
    the generated items and users."""
    digest: str | None = None
    """The hash of that directory when it was written. A directory that has changed since then is
    rejected."""
