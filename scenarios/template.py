"""Render text from the schema: the file that `cygnet init` writes, and the settings reference."""

import textwrap
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from scenarios.arms import Arm
from scenarios.fields import SettingsSection
from scenarios.loader import MAX_SCENARIO_FILE_BYTES
from scenarios.models import OnlineUpdateSettings
from scenarios.schema import Scenario
from scenarios.yaml_io import MAX_YAML_DEPTH, MAX_YAML_SCALAR_LENGTH, MAX_YAML_VALUES, dump_yaml

_LOWER_BOUND_SYMBOLS = {"gt": ">", "exclusiveMinimum": ">", "minimum": "≥"}
_UPPER_BOUND_SYMBOLS = {
    "exclusiveMaximum": "<",
    "maximum": "≤",
    **dict.fromkeys(("maxItems", "maxProperties", "maxLength"), "length ≤"),
}
_STARTER_ARMS = """\
arms:
  ple:        {cloud: ple,  policy: cloud, scene_input: id}
  attributes: {cloud: ple,  policy: cloud}
  swan:       {cloud: swan, policy: cloud}
  device:     {cloud: swan, policy: device}
  meta:       {cloud: swan, policy: meta, epsilon: 0.1}
"""
_COMMENT_WIDTH = 98


def render_starter_scenario(name: str) -> str:
    """Return a runnable scenario file called `name` that lists every setting at its default."""
    lines = ["# A Cygnet scenario. Only `arms` is required: every other value is the default.", ""]
    for key, field in Scenario.model_fields.items():
        if key == "arms":
            lines += ["", *_format_comment(f"{_describe_field(field)} Each arm can set:")]
            for arm_key, arm_field in Arm.model_fields.items():
                lines += _format_comment(f"{arm_key}: {_describe_field(arm_field)}", is_nested=True)
            lines.append(_STARTER_ARMS.rstrip())
        elif isinstance(field.default, SettingsSection):
            lines += ["", f"{key}:"]
            for nested_key, nested_field in type(field.default).model_fields.items():
                nested_lines = _format_setting(nested_key, nested_field, nested_field.default)
                lines += [f"  {line}" for line in nested_lines]
        else:
            lines += _format_setting(key, field, name if key == "name" else field.default)
    return "\n".join(lines) + "\n"


def render_settings_reference() -> str:
    """Return docs/settings.md: a Markdown table for each section, and then the size limits."""
    heading = "# Settings\n\n`make docs` generates this page from the schema.\n"
    return "\n".join([heading, *_render_section_tables(Scenario, ""), *_render_limits_table()])


def _render_section_tables(section: type[SettingsSection], key_prefix: str) -> Iterator[str]:
    """Yield the lines of the table for `section`, and then those for its nested sections."""
    yield f"## `{key_prefix[:-1]}`\n" if key_prefix else "## Top level\n"
    yield "| Key | Default | Range | Meaning |\n|---|---|---|---|"
    json_schemas = section.model_json_schema()["properties"]
    nested_sections: list[tuple[type[SettingsSection], str]] = []
    for key, field in section.model_fields.items():
        if isinstance(field.default, SettingsSection):
            nested_sections.append((type(field.default), f"{key_prefix}{key}."))
            continue
        if entry_type := _get_entry_type(field):
            placeholder = "NAME" if get_origin(field.annotation) is dict else "N"
            nested_sections.append((entry_type, f"{key_prefix}{key}.{placeholder}."))
        default = "required"
        if not field.is_required():
            default = f"`{dump_yaml(to_jsonable_python(field.default), inline=True)}`"
        value_range = _format_range(json_schemas[key])
        yield f"| `{key}` | {default} | {value_range} | {_describe_field(field)} |"
    yield ""
    for nested_section, nested_prefix in nested_sections:
        yield from _render_section_tables(nested_section, nested_prefix)


def _render_limits_table() -> Iterator[str]:
    yield (
        "## Limits\n\nA scenario is rejected when it is loaded if a value is outside its range "
        "above, or if it exceeds one of these limits.\n"
    )
    yield "| Quantity | Maximum |\n|---|---|"
    # Online updates are on so that every limit applies.
    scenario = Scenario(arms={"a": Arm()}, updates=OnlineUpdateSettings(every_minutes=30))
    maximum_by_quantity = {
        **{size.description: size.maximum for size in scenario.iter_size_limits()},
        "bytes in the file": MAX_SCENARIO_FILE_BYTES,
        "levels of nesting": MAX_YAML_DEPTH,
        "values, with YAML aliases expanded": MAX_YAML_VALUES,
        "characters in a value": MAX_YAML_SCALAR_LENGTH,
    }
    for quantity, maximum in maximum_by_quantity.items():
        yield f"| {quantity[0].upper()}{quantity[1:]} | {maximum:,} |"
    yield ""


def _format_range(json_schema: dict[str, Any]) -> str:
    """Return the bounds in a field's JSON schema as text, such as "≥ 1, ≤ 365"."""
    # An optional field has its bounds in the first alternative of "anyOf".
    constraints = {**json_schema.get("anyOf", [{}])[0], **json_schema}
    bounds = []
    for symbols in (_LOWER_BOUND_SYMBOLS, _UPPER_BOUND_SYMBOLS):
        keyword = next((keyword for keyword in symbols if keyword in constraints), None)
        if keyword:
            bounds.append(f"{symbols[keyword]} {constraints[keyword]:,.10g}")
    return ", ".join(bounds)


def _format_setting(key: str, field: FieldInfo, value: Any) -> list[str]:
    """Return the YAML lines of one setting, with its description as a comment."""
    json_value = to_jsonable_python(value)
    description = _describe_field(field)
    if json_value and isinstance(json_value, dict):
        entries = [
            f"  {name}: {dump_yaml(entry, inline=True)}" for name, entry in json_value.items()
        ]
        return [*_format_comment(description), f"{key}:", *entries]
    if entry_type := _get_entry_type(field):
        description += f" Each has: {', '.join(entry_type.model_fields)}."
    return [*_format_comment(description), f"{key}: {dump_yaml(json_value, inline=True)}"]


def _format_comment(text: str, is_nested: bool = False) -> list[str]:
    """Wrap `text` into YAML comment lines. A nested comment has a hanging indent."""
    return textwrap.wrap(
        text,
        _COMMENT_WIDTH,
        initial_indent="#   " if is_nested else "# ",
        subsequent_indent="#     " if is_nested else "# ",
        break_on_hyphens=False,
    )


def _describe_field(field: FieldInfo) -> str:
    """Return the field's description on one line, followed by its choices if it has any."""
    description = " ".join((field.description or "").split())
    if get_origin(field.annotation) is Literal:
        return f"{description} One of: {', '.join(get_args(field.annotation))}."
    return description


def _get_entry_type(field: FieldInfo) -> type[SettingsSection] | None:
    """Return the section type of a list's or a mapping's entries, or None for other fields."""
    for argument in get_args(field.annotation):
        if isinstance(argument, type) and issubclass(argument, SettingsSection):
            return argument
    return None
