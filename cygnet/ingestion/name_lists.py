"""Shorten a list of names from a log, for a notice or an error."""

from collections.abc import Collection
from itertools import islice
from typing import Any

_MAX_NAME_COUNT = 6
_MAX_NAME_LENGTH = 40


def summarize_names(names: Collection[str]) -> dict[str, Any]:
    """Return a notice's values `names`, which has the first few, and `name_count`."""
    return {"names": _truncate_names(names, _MAX_NAME_COUNT), "name_count": len(names)}


def format_quoted_names(
    names: Collection[str], name_count: int | None = None, max_count: int = _MAX_NAME_COUNT
) -> str:
    """Return text such as `'a', 'b' and 3 more`.

    `name_count` is the length of the full list, if `names` is already shortened.
    """
    listed_names = _truncate_names(names, max_count)
    text = ", ".join(f"'{name}'" for name in listed_names)
    omitted_count = (name_count or len(names)) - len(listed_names)
    return f"{text} and {omitted_count:,} more" if omitted_count else text


def _truncate_names(names: Collection[str], max_count: int) -> list[str]:
    return [name[:_MAX_NAME_LENGTH] for name in islice(names, max_count)]
