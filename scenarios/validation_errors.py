"""Describe a scenario's pydantic validation errors, from their `type` and `ctx`."""

from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from scenarios.errors import format_suggestion
from scenarios.schema import Scenario

_MAX_QUOTED_LENGTH = 60
# The placeholders are keys of the error's `ctx`.
_EXPECTATION_BY_ERROR_TYPE = {
    **dict.fromkeys(("model_type", "dict_type"), "`key: value` settings"),
    **dict.fromkeys(
        ("int_type", "int_parsing", "int_parsing_size", "int_from_float"),
        "an integer in plain digits",
    ),
    **dict.fromkeys(("float_type", "float_parsing"), "a number, with a dot for decimals"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(
        ("date_type", "date_parsing", "date_from_datetime_parsing", "date_from_datetime_inexact"),
        "a date in the form YYYY-MM-DD",
    ),
    "string_type": "text",
    "tuple_type": "a list",
    "finite_number": "a finite number",
    "literal_error": "{expected}",
    "greater_than": "a value greater than {gt}",
    "greater_than_equal": "a value of at least {ge}",
    "less_than": "a value less than {lt}",
    "less_than_equal": "a value of at most {le}",
    "too_short": "{min_length} or more entries",
    "too_long": "at most {max_length} entries",
    "string_too_short": "{min_length} or more characters",
    "string_too_long": "at most {max_length} characters",
}


def get_error_key(error: ErrorDetails) -> str:
    """Return the dotted key of the invalid setting, or "" if `error` concerns several sections."""
    key_parts = [str(part) for part in error["loc"] if part != "[key]"]
    if error["type"] == "unknown_key":
        key_parts.append(error["ctx"]["key"])
    return ".".join(key_parts)


def describe_validation_error(error: ErrorDetails) -> str:
    """Return the cause of `error` and its fix, without the key."""
    context = error.get("ctx", {})
    value = error["input"]
    match error["type"]:
        case "unknown_key":
            return f"unknown key. {context['suggestion']}"
        case "value_error":
            return str(context["error"])
        case "literal_error" if isinstance(value, str):
            suggestion = format_suggestion(value, _list_literal_values(error["loc"]))
            return f"unknown name '{value[:_MAX_QUOTED_LENGTH]}'. {suggestion}"
        case "missing" if error["loc"] == ("arms",):
            return "is missing. Add, for example: arms: {a: {cloud: ple}, b: {cloud: swan}}"
        case "missing":
            return "is missing. Add it."
        case error_type if error_type in _EXPECTATION_BY_ERROR_TYPE:
            bounds = {name: _format_bound(bound) for name, bound in context.items()}
            expectation = _EXPECTATION_BY_ERROR_TYPE[error_type].format_map(bounds)
            return f"expected {expectation}{_format_actual_value(error)}."
        case _:
            return f"invalid value ({error['msg']}){_format_actual_value(error)}."


def _format_bound(bound: object) -> str:
    if isinstance(bound, float):
        return f"{bound:,.10g}"
    return f"{bound:,}" if isinstance(bound, int) else str(bound)


def _format_actual_value(error: ErrorDetails) -> str:
    """Return ", got …" for a scalar or the length of a collection, and otherwise ""."""
    value = error["input"]
    if isinstance(value, str | int | float):
        return f", got '{str(value)[:_MAX_QUOTED_LENGTH]}'"
    actual_length = error.get("ctx", {}).get("actual_length")
    return "" if actual_length is None else f", got {actual_length:,}"


def _list_literal_values(location: tuple[int | str, ...]) -> tuple[str, ...]:
    """Return the allowed values of the `Literal` field at `location` in the schema."""
    annotation: Any = Scenario
    for part in location:
        if get_origin(annotation) is dict:
            _, annotation = get_args(annotation)
        elif get_origin(annotation) is tuple:
            annotation, _ = get_args(annotation)
        elif issubclass(annotation, BaseModel):
            annotation = annotation.model_fields[part].annotation
    return get_args(annotation)
