"""The type of the table that each domain's module defines."""

from collections.abc import Callable, Mapping
from typing import Any

from scenarios.messages import MessageLike

type NoticeFormatters = Mapping[Any, Callable[..., MessageLike]]
"""By notice code, a function from the notice's values to one or more full sentences."""
