"""Match a stored sentence against patterns, to recover its code and values."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from string import Formatter
from typing import Any

_NUMBER = r"[-+]?[\d,]+(?:\.\d+)?(?:e[-+]\d+)?"
_FIELD_TYPES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "": (".+?", str),
    "int": (r"[\d,]+", lambda text: int(text.replace(",", ""))),
    "float": (_NUMBER, lambda text: float(text.replace(",", ""))),
    "percent": (f"{_NUMBER}%", lambda text: float(text.removesuffix("%")) / 100),
}


def match_text[Code](text: str, patterns: Mapping[str, Code]) -> tuple[Code, dict[str, Any]] | None:
    """Return the code and the values of the first pattern that matches all of `text`.

    A pattern is a format string. `{name}` captures text, and `{name:int}`, `{name:float}` and
    `{name:percent}` capture numbers. `{}` matches anything, such as a plural ending or nothing.
    """
    for pattern, code in patterns.items():
        regex, converters = _compile_pattern(pattern)
        if match := regex.fullmatch(text):
            return code, {name: convert(match[name]) for name, convert in converters.items()}
    return None


@cache
def _compile_pattern(pattern: str) -> tuple[re.Pattern[str], dict[str, Callable[[str], Any]]]:
    regex, converters = "", {}
    for literal, name, field_type, _ in Formatter().parse(pattern):
        regex += re.escape(literal)
        if name:
            field_regex, converters[name] = _FIELD_TYPES[field_type or ""]
            regex += f"(?P<{name}>{field_regex})"
        elif name is not None:
            regex += ".*?"
    return re.compile(regex, re.DOTALL), converters
