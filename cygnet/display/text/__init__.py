"""Fill in the text fields of results from their codes and numbers.

The analysis leaves fields such as `reason`, `text` and `warnings` empty. They exist for people who
read the JSON, and no code branches on them.
"""

from typing import Any

from cygnet.display.messages import format_notices
from cygnet.display.messages.reasons import describe_reason
from cygnet.display.text import calibration, evaluation, runs, tuning
from cygnet.stats.estimates import Estimate, ResultModel

_TEXT_FIELDS_BY_CLASS = {
    result_class: get_text_fields
    for module in (calibration, evaluation, runs, tuning)
    for result_class, get_text_fields in module.TEXT_FIELDS.items()
}


def add_text[Result: ResultModel](result: Result) -> Result:
    """Return a copy of `result` with every text field set, at any depth.

    An estimate's `reason` comes from its `reason_code`, and `warnings` come from `notices`. The
    modules of this package give the other fields, in their `TEXT_FIELDS`.
    """
    if isinstance(result, Estimate):
        return _update_fields(result, {"reason": describe_reason(result)})
    result = _update_fields(
        result, {name: _add_nested_text(value) for name, value in vars(result).items()}
    )
    if {"notices", "warnings"} <= vars(result).keys():
        result = _update_fields(result, {"warnings": format_notices(vars(result)["notices"])})
    for result_class in type(result).__mro__:
        if get_text_fields := _TEXT_FIELDS_BY_CLASS.get(result_class):
            return _update_fields(result, get_text_fields(result))
    return result


def _add_nested_text(value: Any) -> Any:
    match value:
        case None | str() | float() | int():
            return value
        case ResultModel():
            return add_text(value)
        case dict():
            return {key: _add_nested_text(item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map(_add_nested_text, value))
    return value


def _update_fields[Result: ResultModel](result: Result, fields: dict[str, Any]) -> Result:
    """Copy only on a change, since a report can hold 100,000 estimates."""
    current = vars(result)
    changes = {name: value for name, value in fields.items() if value is not current[name]}
    return result.model_copy(update=changes) if changes else result
