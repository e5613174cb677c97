"""The scene calendar: when each scene is online, and how much traffic it has."""

from dataclasses import dataclass, replace

import numpy as np

from scenarios.schema import Scenario
from scenarios.world import SceneSettings
from sim.arrays import Bools, Floats, Ints, RowBatch
from sim.clock import DAY_S, Period
from sim.items import THEME_ATTRIBUTES
from sim.randomness import KeyedRng, hash_stream_name, sample_poisson_process
from sim.scene_names import generate_scene_names

_THEME_CLUSTER_COUNT = 10
_LOG_LIFETIME_STD = 0.6


@dataclass(frozen=True)
class SceneCalendar(RowBatch):
    """The scenes of a world, one per row. A scene's row number is its index everywhere."""

    name: np.ndarray  # [scenes], strings
    rng_key: Ints  # [scenes], the key of its random streams, independent of the other scenes
    theme_rng_key: Ints  # [scenes], its `rng_key`, or that of the scene which its `like` names
    online_s: Floats  # [scenes]
    offline_s: Floats  # [scenes]
    traffic: Floats  # [scenes], relative to a median short-lived scene

    @property
    def is_cold(self) -> Bools:
        """Whether each scene first goes online after all pre-test training."""
        return self.online_s >= 0

    def is_online_during(self, period: Period) -> Bools:
        """Return whether each scene is online at any time in `period`."""
        return (self.online_s < period.end_s) & (self.offline_s > period.start_s)


def generate_calendar(scenario: Scenario) -> SceneCalendar:
    """Return the evergreen, short-lived and listed scenes.

    They are sorted by the time at which they go online, so a longer test only appends scenes.
    """
    settings = scenario.scenes
    rng = KeyedRng.from_seed(scenario.seed, "scene")
    # The burn-in gives the warm-up's first day as many online scenes as any later day.
    burn_in_days = int(np.ceil(3 * settings.median_days))
    days = np.arange(Period.create_warmup(scenario).days.start - burn_in_days, scenario.days)
    calendar = SceneCalendar.concatenate(
        [
            _generate_evergreen_scenes(settings, rng),
            _generate_short_lived_scenes(settings, rng, days),
            _build_listed_scenes(settings),
        ]
    )
    calendar = calendar[np.argsort(calendar.online_s, kind="stable")]
    display_names = generate_scene_names(
        calendar.name,
        listed_names={scene.name for scene in settings.calendar},
        themes=sample_themes(scenario.seed, calendar),
        is_evergreen=np.isinf(calendar.offline_s),
        rng=rng.derive(calendar.rng_key, "occasion"),
    )
    return replace(calendar, name=np.array(display_names, object))


def sample_themes(seed: int, calendar: SceneCalendar) -> Floats:
    """Return each scene's theme, [scenes, THEME_ATTRIBUTES], from a mixture of Gaussians."""
    attribute_count = len(THEME_ATTRIBUTES)
    rng = KeyedRng.from_seed(seed, "theme")
    theme_rng = rng.derive(calendar.theme_rng_key)
    centres = (
        rng.derive("family").split(_THEME_CLUSTER_COUNT).split(attribute_count).sample_normal()
    )
    cluster_indices = theme_rng.derive("family").sample_integers(_THEME_CLUSTER_COUNT)
    noise = theme_rng.derive("own").split(attribute_count).sample_normal()
    return np.asarray((0.9 * centres[cluster_indices] + 0.44 * noise) / np.sqrt(attribute_count))


def _sample_traffic(settings: SceneSettings, scene_rng: KeyedRng) -> Floats:
    return np.asarray(np.exp(settings.traffic_spread * scene_rng.derive("traffic").sample_normal()))


def _hash_scene_names(names: list[str]) -> Ints:
    return np.array([hash_stream_name(name) for name in names], np.int64)


def _generate_evergreen_scenes(settings: SceneSettings, rng: KeyedRng) -> SceneCalendar:
    names = [f"evergreen {index + 1}" for index in range(settings.evergreen)]
    rng_key = _hash_scene_names(names)
    return SceneCalendar(
        name=np.array(names, object),
        rng_key=rng_key,
        theme_rng_key=rng_key,
        online_s=np.full(len(names), -np.inf),
        offline_s=np.full(len(names), np.inf),
        traffic=settings.evergreen_traffic * _sample_traffic(settings, rng.derive(rng_key)),
    )


def _generate_short_lived_scenes(
    settings: SceneSettings, rng: KeyedRng, days: Ints
) -> SceneCalendar:
    rates = np.full(len(days), settings.per_day)
    day_indices, ordinals, day_fractions = sample_poisson_process(rng.derive("launch", days), rates)
    launch_days = days[day_indices]
    # These names are hashed into the scenes' random streams, so their format must not change.
    # In them, the test's first day is day 1, and the day before it is day -1.
    names = [
        f"day {day + 1 if day >= 0 else day} #{ordinal + 1}"
        for day, ordinal in zip(launch_days, ordinals, strict=True)
    ]
    rng_key = _hash_scene_names(names)
    scene_rng = rng.derive(rng_key)
    online_s = (launch_days + day_fractions) * DAY_S
    lifetime_factor = np.exp(_LOG_LIFETIME_STD * scene_rng.derive("life").sample_normal())
    return SceneCalendar(
        name=np.array(names, object),
        rng_key=rng_key,
        theme_rng_key=rng_key,
        online_s=online_s,
        offline_s=online_s + settings.median_days * DAY_S * lifetime_factor,
        traffic=_sample_traffic(settings, scene_rng),
    )


def _build_listed_scenes(settings: SceneSettings) -> SceneCalendar:
    scenes = settings.calendar
    names = [scene.name for scene in scenes]
    return SceneCalendar(
        name=np.array(names, object),
        rng_key=_hash_scene_names(names),
        theme_rng_key=_hash_scene_names([scene.like or scene.name for scene in scenes]),
        online_s=DAY_S * np.array([scene.start_day for scene in scenes]),
        offline_s=DAY_S * np.array([scene.end_day for scene in scenes]),
        traffic=np.array([scene.traffic for scene in scenes]),
    )
