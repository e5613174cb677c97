"""The base class and the value types of scenario sections."""

import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from scenarios.errors import format_suggestion


def _parse_percentage(value: Any) -> Any:
    """Convert text such as "5%" to a fraction, and reject a percentage that lacks its sign."""
    if isinstance(value, str) and value.endswith("%"):
        try:
            return float(Decimal(value[:-1]) / 100)
        except InvalidOperation:
            pass  # pydantic then reports that the text is not a number.
    if re.fullmatch(r"[2-9]|[1-9]\d|100", str(value)):
        raise ValueError(
            f"expected a fraction from 0 to 1, got '{value}'. "
            f"Write {value}% or {int(value) / 100:g}."
        )
    return value


Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_parse_percentage)]
Coefficient = Annotated[float, Field(ge=0, le=10)]
Name = Annotated[str, Field(min_length=1, max_length=100)]


class SettingsSection(BaseModel):
    """An immutable group of settings that rejects unknown keys.

    Each field's docstring is user documentation: it appears in docs/settings.md and in the file
    that `cygnet init` writes.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if data is None:  # YAML parses a section whose settings are all commented out as null.
            return {}
        if not isinstance(data, dict):
            return data
        unknown_keys = [str(key) for key in data if key not in cls.model_fields]
        if unknown_keys:
            key = unknown_keys[0]
            context = {"key": key, "suggestion": format_suggestion(key, cls.model_fields)}
            raise PydanticCustomError("unknown_key", "unknown key. {suggestion}", context)
        return data
