"""Load and validate a `Scenario` from a bundled name, a file or a mapping, with overrides."""

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from scenarios.errors import InputError, find_closest_match, format_suggestion
from scenarios.messages import Parameter, join_messages
from scenarios.paths import resolve_file_settings
from scenarios.schema import Scenario
from scenarios.validation_errors import describe_validation_error, get_error_key
from scenarios.yaml_io import parse_yaml

BUNDLED_SCENARIOS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
MAX_SCENARIO_FILE_BYTES = 5_000_000

ScenarioSource = str | PathLike[str] | Mapping[str, Any] | Scenario
Overrides = Mapping[str, Any]
"""New values by dotted key, such as `{"arms.meta.epsilon": 0.2}`."""


def load_scenario(
    source: ScenarioSource,
    changes: Overrides | None = None,
    seed: int | None = None,
    replicates: int | None = None,
) -> Scenario:
    """Load a scenario, apply overrides to it, and validate it.

    Args:
        source: The name of a bundled scenario, the path of a YAML file, a mapping of settings, or
            a `Scenario`.
        changes: New values by dotted key, such as `{"arms.meta.epsilon": 0.2}`.
        seed: Overrides the `seed` setting, unless it is None.
        replicates: Overrides the `replicates` setting, unless it is None.

    Returns:
        The validated scenario, in which all paths are absolute.

    Raises:
        InputError: The source cannot be read, or a setting is invalid. The message describes the
            first error.
    """
    source_name: str | Path
    if isinstance(source, Scenario):
        source_name = source.name
        settings = source.model_dump(mode="json")
    elif isinstance(source, Mapping):
        source_name = "scenario"
        settings = dict(source)
    else:
        source_name = Path(source)
        settings = _read_settings(source)
    options = {"seed": seed, "replicates": replicates}
    return _validate_scenario(source_name, settings, changes or {}, options)


def parse_scenario(text: bytes, name: str) -> Scenario:
    """Parse and validate `text` as the content of a scenario file called `name`."""
    return _validate_scenario(name, _parse_settings(text, name), {}, {})


def parse_override_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings, in which each value is YAML, into overrides."""
    changes = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not (key.strip() and separator and value.strip()):
            raise InputError(
                t"expected KEY=VALUE, such as days=14, got {assignment!r}.", parameter="changes"
            )
        try:
            changes[key.strip()] = parse_yaml(value, assignment)
        except InputError as error:
            raise InputError(error.message, parameter="changes") from None
    return changes


def _validate_scenario(
    source_name: str | Path, settings: dict[str, Any], changes: Overrides, options: Overrides
) -> Scenario:
    """Apply `changes`, then the `options` that are not None, and validate the result."""
    for key, value in changes.items():
        settings = _apply_override(settings, key.split("."), value, Scenario, key)
    settings = resolve_file_settings(settings, Path())
    explicit_options = {name: value for name, value in options.items() if value is not None}
    try:
        return Scenario.model_validate(settings | explicit_options)
    except ValidationError as error:
        details = error.errors()[0]
        key = get_error_key(details)
        is_overridden = key and any(f"{changed}.".startswith(f"{key}.") for changed in changes)
        prefix = t"{source_name} with {Parameter('changes')}" if is_overridden else source_name
        description = describe_validation_error(details)
        raise InputError(join_messages(": ", [prefix, key, description])) from None


def _read_settings(source: str | PathLike[str]) -> dict[str, Any]:
    """Read the settings of a bundled scenario or a file, and resolve the paths among them."""
    # Unlike Path.expanduser, os.path.expanduser does not raise for an unknown user.
    path = BUNDLED_SCENARIOS.get(str(source), Path(os.path.expanduser(source)))  # noqa: PTH111
    display_path = Path(source)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_SCENARIO_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(t"{display_path}: no such file. {_suggest_source(path)}") from None
    except OSError as error:
        raise InputError(t"{display_path}: cannot be read as a file ({error.strerror}).") from None
    return dict(resolve_file_settings(_parse_settings(text, display_path), path.parent))


def _suggest_source(missing_path: Path) -> str:
    """Return a sentence that suggests a similarly named file, or else the bundled scenarios."""
    sibling_paths = map(str, missing_path.parent.glob("*.y*ml"))
    match = find_closest_match(f"{missing_path.with_suffix('')}.yaml", sibling_paths)
    if match:
        return f"Did you mean '{match}'?"
    return f"Give the path of a scenario file, or a bundled name: {', '.join(BUNDLED_SCENARIOS)}."


def _parse_settings(text: bytes, source_name: str | Path) -> dict[str, Any]:
    """Parse a scenario file's content. The `name` setting defaults to the file's stem."""
    if len(text) > MAX_SCENARIO_FILE_BYTES:
        raise InputError(
            t"{source_name}: a scenario file may be at most {MAX_SCENARIO_FILE_BYTES:,} bytes."
        )
    settings = parse_yaml(text, source_name)
    if not isinstance(settings, dict):
        raise InputError(
            t"{source_name}: contains no settings. `cygnet init` writes a file to start from."
        )
    return {"name": Path(source_name).stem[:100], **settings}


def _apply_override(node: Any, key_parts: list[str], value: Any, default: Any, key: str) -> Any:
    """Return a copy of `node` with `value` at `key_parts`.

    `node` is never modified, because YAML aliases share their nodes. `default` is the schema's
    default for `node`, which supplies the entries of a mapping that the file omits. `key` is the
    whole dotted key, for error messages.
    """
    if not key_parts:
        return value
    part, *remaining_parts = key_parts
    if node is None and isinstance(default, dict):
        node = {name: entry.model_dump() for name, entry in default.items()}
    if isinstance(node, list | tuple):
        if not part.isdecimal() or int(part) >= len(node):
            raise InputError(
                t"{key}: '{part}' is not an index into a list of length {len(node)}.",
                parameter="changes",
            )
        entries = list(node)
        entries[int(part)] = _apply_override(entries[int(part)], remaining_parts, value, None, key)
        return entries
    if node is not None and not isinstance(node, dict):
        raise InputError(
            t"{key}: the setting before '{part}' is a single value, and has no nested settings.",
            parameter="changes",
        )
    node = node or {}
    is_section = default is Scenario or isinstance(default, BaseModel)
    is_new_entry = remaining_parts and not is_section and part not in node
    if is_new_entry and find_closest_match(part, map(str, node)):
        raise InputError(
            t"{key}: there is no '{part}'. {format_suggestion(part, map(str, node))} "
            t"To add it, set the whole entry at once: {part}={{...}}.",
            parameter="changes",
        )
    child_default = _get_field_default(default, part)
    child = _apply_override(node.get(part), remaining_parts, value, child_default, key)
    return {**node, part: child}


def _get_field_default(section: Any, name: str) -> Any:
    """Return the default of the field `name` of `section`, or None if there is no such field."""
    if section is Scenario:
        return Scenario.model_fields[name].default if name in Scenario.model_fields else None
    return getattr(section, name, None) if isinstance(section, BaseModel) else None
