"""The type of the table that each domain's module defines."""

from collections.abc import Callable, Mapping
from typing import Any

type TextFields = Mapping[type, Callable[[Any], dict[str, Any]]]
"""By result class, a function that returns an instance's text fields by name."""
