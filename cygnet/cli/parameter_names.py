"""Spell the parameters in an error message as the running command takes them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cygnet.display.flags import format_flag
from scenarios.errors import CygnetError
from scenarios.messages import Message, Parameter

# No command has a flag for these keywords.
_PYTHON_ONLY_PARAMETERS = frozenset({"draws", "name", "plugins", "progress", "provisional"})


def format_parameter(parameter: Parameter, positional_names: Mapping[str, str]) -> str:
    """Return `parameter` as a positional argument's name, a Python keyword or a flag.

    `positional_names` maps the Python keyword of each of the command's positional arguments to its
    name in the usage line, such as `{"log": "LOG"}`.
    """
    if parameter.name in positional_names:
        name = positional_names[parameter.name]
        return name if parameter.value is None else f"{name} {parameter.value}"
    if parameter.name in _PYTHON_ONLY_PARAMETERS:
        return f"{parameter} (in Python)"
    return format_flag(parameter)


@contextmanager
def translate_parameter_names(positional_names: Mapping[str, str]) -> Iterator[None]:
    """Apply `format_parameter` to the parameters in the message of any `CygnetError`."""
    try:
        yield
    except CygnetError as error:
        error.message = Message(
            error.message.render(lambda parameter: format_parameter(parameter, positional_names))
        )
        raise
