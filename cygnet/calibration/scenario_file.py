"""Complete the fitted settings with a calendar, arms and a fleet, and format them as YAML."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cloud.serving.fleet import TrafficDemand
from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.calibration import CalibrationNotice
from cygnet.analysis.reports.calibration import Assumption
from cygnet.calibration.future_calendar import FutureCalendar, SceneSettings, convert_to_date
from cygnet.calibration.log_preparation import CalibrationLog
from cygnet.calibration.scenario_fit import UNBOUNDED_DAY, ScenarioFit
from cygnet.display.text.calibration import format_scenario_header
from scenarios.loader import load_scenario
from scenarios.models import SCORES_PREFIX
from scenarios.yaml_io import dump_yaml
from sim.clock import DAY_S, HOUR_S

_TARGET_PEAK_UTILISATION = 0.4
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class ScenarioFile:
    """A calibrated scenario.

    Attributes:
        path: Where it is to be written, if anywhere.
        settings: Its settings, in the order of the file.
        text: The settings as commented YAML.
        assumptions: What the log does not identify.
        assumed_theme_scenes: The names of the new scenes that have no `like`.
        notices: The notices about the calendar.
    """

    path: Path | None
    settings: dict[str, Any]
    text: str
    assumptions: list[Assumption]
    assumed_theme_scenes: list[str]
    notices: list[Notice]


def build_scenario_file(
    log: CalibrationLog,
    fit: ScenarioFit,
    calendar: FutureCalendar | None,
    control_ranker: str,
    path: Path | None,
) -> ScenarioFile:
    """Return a scenario whose test follows `calendar`, or else replays the held-out days."""
    if calendar:
        start_date = calendar.start_date
        fitted_settings, notices = _build_calendar_settings(fit, calendar)
    else:
        start_date = convert_to_date(log.start_time_s + log.held_out_days.start * DAY_S)
        fitted_settings = fit.build_settings(log.held_out_days.start, len(log.held_out_days))
        notices = []
    settings = {
        "name": Path(path or log.source).name.split(".")[0][:_MAX_NAME_LENGTH] or "log",
        "start_date": str(start_date),
        "arms": _build_arms(control_ranker),
        **fit.preferences.settings.uncertainty,
        "fleet": {"gpus": 1},
        **fitted_settings,
        **fit.preferences.settings.stored_world,
    }
    settings["fleet"] = {"gpus": _compute_gpu_count(settings)}

    new_scenes = settings["scenes"]["calendar"][len(log.metadata.scene_names) :]
    scene_comments = [
        *(f"{count:,.0f} impressions" for count in log.full_statistics.impressions_by_scene),
        *("upcoming" if "like" in scene else "theme assumed" for scene in new_scenes),
    ]
    preference_report = fit.preferences.report
    assumptions = [*preference_report.assumptions, *log.assumptions]
    lines = [
        *format_scenario_header(assumptions, preference_report.directory is not None),
        *_format_settings(settings, scene_comments),
    ]
    return ScenarioFile(
        path=path,
        settings=settings,
        text="\n".join(lines) + "\n",
        assumptions=assumptions,
        assumed_theme_scenes=[scene["name"] for scene in new_scenes if "like" not in scene],
        notices=notices,
    )


def _build_calendar_settings(
    fit: ScenarioFit, calendar: FutureCalendar
) -> tuple[dict[str, Any], list[Notice]]:
    """Return the settings of a test that directly follows the log, and notices about its scenes."""
    log_day_count = fit.metadata.day_count
    settings = fit.build_settings(log_day_count, calendar.day_count)
    logged_scenes = settings["scenes"]["calendar"]
    notices = list(calendar.notices)
    calendar_names = set(calendar.scenes["scene"])
    if estimated_names := _assign_end_days(logged_scenes, log_day_count, calendar_names):
        notices.append(
            create_notice(CalibrationNotice.SCENE_END_DAYS_ESTIMATED, scenes=[*estimated_names])
        )
    settings["scenes"]["calendar"] = calendar.merge_with_logged_scenes(logged_scenes)
    return settings, notices


def _assign_end_days(
    logged_scenes: list[SceneSettings], log_day_count: int, calendar_names: set[str]
) -> list[str]:
    """Set `end_day` for the scenes that began in the log, outlast it and are not in the calendar.

    A scene's lifetime is the median among the finished scenes that outlived its current age, or
    twice that age if there is none. Returns the names of the changed scenes.
    """
    campaigns = [scene for scene in logged_scenes if scene["start_day"] >= -log_day_count]
    finished = [scene for scene in campaigns if scene["end_day"] < UNBOUNDED_DAY]
    lifetimes = np.array([scene["end_day"] - scene["start_day"] for scene in finished])
    changed_names = []
    for scene in campaigns:
        if scene["end_day"] < UNBOUNDED_DAY or scene["name"] in calendar_names:
            continue
        age = -scene["start_day"]
        longer_lifetimes = lifetimes[lifetimes > age]
        lifetime = np.median(longer_lifetimes) if len(longer_lifetimes) else 2 * age
        scene["end_day"] = round(float(lifetime - age), 3)
        changed_names.append(scene["name"])
    return changed_names


def _build_arms(control_ranker: str) -> dict[str, dict[str, str]]:
    """Return the control, and one treatment arm with a different ranker."""
    control_name = "today" if control_ranker.startswith(SCORES_PREFIX) else control_ranker
    treatment_ranker = "ple" if control_ranker == "swan" else "swan"
    return {
        control_name: {"cloud": control_ranker, "label": "Today"},
        treatment_ranker: {"cloud": treatment_ranker},
    }


def _compute_gpu_count(single_gpu_settings: dict[str, Any]) -> int:
    """Return the fleet size at which the peak hour stays within `_TARGET_PEAK_UTILISATION`."""
    demand = TrafficDemand(load_scenario(single_gpu_settings))
    peak_utilisation = demand.get_initial_request_utilisation(HOUR_S * np.arange(24.0)).max()
    return int(np.ceil(peak_utilisation / _TARGET_PEAK_UTILISATION))


def _format_settings(settings: dict[str, Any], scene_comments: list[str]) -> Iterator[str]:
    """Yield one line for each setting, and a commented line for each scene."""
    for key, value in settings.items():
        if not isinstance(value, dict):
            yield f"{key}: {dump_yaml(value, inline=True)}"
            continue
        yield f"{key}:"
        for nested_key, nested_value in value.items():
            if (key, nested_key) != ("scenes", "calendar"):
                yield f"  {nested_key}: {dump_yaml(nested_value, inline=True)}"
                continue
            yield "  calendar:"
            for scene, comment in zip(nested_value, scene_comments, strict=True):
                yield f"    - {dump_yaml(scene, inline=True)}  # {comment}"
