"""Read the calendar of upcoming scenes, and merge it with the scenes of the log."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.calibration import CalibrationNotice
from cygnet.calibration.log_metadata import MAX_CALIBRATION_DAYS
from cygnet.ingestion.cells import normalize_float_ids
from cygnet.ingestion.reader import CALENDAR_SCHEMA, ReadOptions, read_table
from cygnet.ingestion.source import TableInput
from scenarios.errors import InputError, add_error_prefix, format_suggestion
from scenarios.messages import Parameter
from sim.clock import DAY_S

_MAX_RELATIVE_TRAFFIC = 1_000
_MAX_SUGGESTION_LENGTH = 300
_ITEM_DELIMITER = re.compile(r"[,;|\n]")
# The reader's errors name the log's parameters. These are their counterparts for the calendar.
_CALENDAR_PARAMETER_NAMES = {"columns": "calendar_columns", "time_format": "calendar_time_format"}

type SceneSettings = dict[str, Any]
"""An entry of the setting `scenes.calendar`."""


def convert_to_date(time_s: float) -> date:
    """Return the date of a time in local seconds since 1970."""
    return date(1970, 1, 1) + timedelta(days=time_s // DAY_S)


@dataclass(frozen=True)
class FutureCalendar:
    """The scenes that are online during the test.

    Attributes:
        scenes: The columns `scene`, `start` and `end` (in days from `start_date`), `traffic` (NaN
            if not given), `like` ("" if not given) and `items` (a list of ids).
        start_date: The first day of the test.
        notices: The reader's notices about the calendar's file.
    """

    scenes: pd.DataFrame
    start_date: date
    notices: list[Notice]

    @classmethod
    def read(
        cls,
        calendar: TableInput,
        read_options: ReadOptions,
        logged_scene_names: list[str],
        ongoing_scene_names: list[str],
    ) -> FutureCalendar:
        """Read `calendar`. `ongoing_scene_names` are the scenes still online when the log ends.

        Raises:
            InputError: The table cannot be read, a row is invalid, or the calendar is too long.
        """
        scenes, notices = _read_scene_table(calendar, read_options)
        source = "the calendar" if isinstance(calendar, pd.DataFrame) else Path(calendar)
        with add_error_prefix(source):
            _validate_scenes(scenes, logged_scene_names)
            # The test starts with the first new scene. An ongoing one may have started long before.
            new_scenes = scenes[~scenes["scene"].isin(ongoing_scene_names)]
            start_s = (new_scenes if len(new_scenes) else scenes)["start"].min() // DAY_S * DAY_S
            scenes[["start", "end"]] = (scenes[["start", "end"]] - start_s) / DAY_S
            if (end_day := scenes["end"].max()) > MAX_CALIBRATION_DAYS:
                raise InputError(
                    f"expected at most {MAX_CALIBRATION_DAYS} days, found {end_day:.0f}."
                )
        return cls(scenes, convert_to_date(start_s), notices)

    @property
    def day_count(self) -> int:
        return int(np.ceil(self.scenes["end"].max()))

    @property
    def item_pools(self) -> list[list[str]]:
        """The item ids that each row lists."""
        return list(self.scenes["items"])

    def normalize_item_ids(self, logged_item_ids: pd.Index) -> FutureCalendar:
        """Return a copy in which an id such as `17.0` is `17`, unless the log has `17.0` itself.

        Spreadsheets convert integer ids to floats.
        """
        item_pools = []
        for pool in self.item_pools:
            ids = pd.Index(pool, dtype=str)
            item_pools.append(list(ids.where(ids.isin(logged_item_ids), normalize_float_ids(ids))))
        items = pd.Series(item_pools, self.scenes.index)
        return replace(self, scenes=self.scenes.assign(items=items))

    def merge_with_logged_scenes(self, logged_scenes: list[SceneSettings]) -> list[SceneSettings]:
        """Return `logged_scenes`, followed by the calendar's new scenes.

        A row that names a logged scene sets its end if it is still online, and otherwise repeats it
        as a new scene.
        """
        logged_by_name = {scene["name"]: dict(scene) for scene in logged_scenes}
        new_scenes = []
        for row in self.scenes.to_dict("records"):
            same_name_scene = logged_by_name.get(row["scene"])
            if same_name_scene and same_name_scene["end_day"] > 0:
                _update_ongoing_scene(same_name_scene, row)
            else:
                template = logged_by_name.get(row["like"] or row["scene"], {})
                new_scenes.append(
                    _build_new_scene(row, template, is_repeat=same_name_scene is not None)
                )
        return [*logged_by_name.values(), *new_scenes]


def _read_scene_table(
    calendar: TableInput, read_options: ReadOptions
) -> tuple[pd.DataFrame, list[Notice]]:
    """Return the calendar with all optional columns filled in, and times in seconds."""
    try:
        scenes, _, reader_notices = read_table(
            calendar,
            ("scene", "start", "end"),
            ("traffic", "like", "items"),
            read_options,
            CALENDAR_SCHEMA,
        )
    except InputError as error:
        raise _convert_to_calendar_error(error) from None
    scenes = scenes.assign(traffic=scenes.get("traffic", np.nan), like=scenes.get("like", ""))
    scenes = scenes.astype({"scene": str, "like": str})
    item_cells = scenes["items"].astype(str) if "items" in scenes else [""] * len(scenes)
    scenes["items"] = [_parse_item_ids(cell) for cell in item_cells]
    has_only_dates = (scenes["end"] % DAY_S == 0) & (scenes["start"] % DAY_S == 0)
    scenes.loc[has_only_dates, "end"] += DAY_S  # An end date is inclusive.
    notices = [
        create_notice(
            CalibrationNotice.CALENDAR_READER_NOTICE, code=notice.code, values=notice.values
        )
        for notice in reader_notices
    ]
    return scenes, notices


def _convert_to_calendar_error(error: InputError) -> InputError:
    """Return a copy of the reader's `error` that names the calendar's parameters."""

    def rename_parameter(parameter: Parameter) -> Parameter:
        name = _CALENDAR_PARAMETER_NAMES.get(parameter.name, parameter.name)
        return replace(parameter, name=name)

    converted = InputError(error.message.map_parameters(rename_parameter))
    if error.parameter:
        converted.parameter = rename_parameter(Parameter(error.parameter)).name
    return converted


def _parse_item_ids(cell: str) -> list[str]:
    """Split at commas, semicolons, bars and line breaks, or if there are none at whitespace."""
    parts = _ITEM_DELIMITER.split(cell) if _ITEM_DELIMITER.search(cell) else cell.split()
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def _validate_scenes(scenes: pd.DataFrame, logged_scene_names: list[str]) -> None:
    rows = scenes[["scene", "start", "end", "traffic", "like"]].to_numpy()
    for name, start_s, end_s, traffic, template_name in rows:
        if end_s <= start_s:
            raise InputError(f"'{name}' ends before it starts.")
        if template_name and template_name not in logged_scene_names:
            suggestion = format_suggestion(template_name, logged_scene_names)
            raise InputError(
                f"'{name}' is like '{template_name}', which is not a scene of the log. "
                f"{suggestion[:_MAX_SUGGESTION_LENGTH]}"
            )
        if traffic <= 0 or traffic > _MAX_RELATIVE_TRAFFIC:
            raise InputError(
                f"'{name}' has traffic {traffic:g}. Expected a relative traffic above 0 and at "
                f"most {_MAX_RELATIVE_TRAFFIC:,}, where 1 is the log's median short-lived scene."
            )
    duplicate_names = scenes["scene"][scenes["scene"].duplicated()]
    if len(duplicate_names):
        raise InputError(f"lists '{duplicate_names.iloc[0]}' twice. Rename one of them.")


def _update_ongoing_scene(scene: SceneSettings, row: dict[Any, Any]) -> None:
    """Set the end and the traffic of a logged `scene` from its row in the calendar."""
    if row["items"]:
        raise InputError(
            f"'{scene['name']}' is still online when the log ends, so it keeps its items. "
            "Leave its `items` empty.",
            parameter="calendar",
        )
    scene["end_day"] = max(round(row["end"], 4), 0.0)
    if not np.isnan(row["traffic"]):
        scene["traffic"] = row["traffic"]


def _build_new_scene(
    row: dict[Any, Any], template: SceneSettings, is_repeat: bool
) -> SceneSettings:
    """Return a row's scene. `template` is the logged scene that it copies, or is empty."""
    scene = {
        "name": f"{row['scene'][:90]} (again)" if is_repeat else row["scene"],
        "start_day": round(row["start"], 4),
        "end_day": round(row["end"], 4),
        "traffic": template.get("traffic", 1.0) if np.isnan(row["traffic"]) else row["traffic"],
    }
    if template:
        scene |= {"bias": template["bias"], "like": template["name"]}
    if row["items"]:
        scene["items"] = row["items"]
    elif template:  # The template's CTR applies only to its own items.
        scene["ctr"] = template["ctr"]
    return scene
