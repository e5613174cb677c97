"""The errors that Cygnet reports to users, and helpers that build their messages."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import PurePath

from scenarios.messages import Message, MessageLike, Parameter

CHOOSE_DIRECTORY_HINT = "Choose another directory."


class CygnetError(Exception):
    """Base class of the errors that are shown to users without a traceback.

    Attributes:
        message: The cause and its fix. `str(error)` renders it with Python keywords.
    """

    def __init__(self, message: MessageLike) -> None:
        self.message = Message(message)
        super().__init__(str(self.message))


class InputError(CygnetError, ValueError):
    """An argument, a setting or a file is invalid. The message names the cause and the fix.

    Attributes:
        parameter: The Python keyword of the invalid argument, which starts the message. None if
            the cause is not one argument, as for a setting or the content of a file.
    """

    def __init__(self, message: MessageLike, parameter: str | None = None) -> None:
        super().__init__(t"{Parameter(parameter)}: {message}" if parameter else message)
        self.parameter = parameter


class WorkerKilledError(CygnetError, RuntimeError):
    """A worker process died, or a cluster lost all its workers, before the work was finished."""


class OutOfMemoryError(CygnetError, MemoryError):
    """An allocation failed in this process or in a worker."""


def find_closest_match(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` most likely misspells, or None if no choice is close."""
    choice_by_casefold = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), choice_by_casefold, n=1, cutoff=0.7)
    return choice_by_casefold[matches[0]] if matches else None


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `choices`, or else lists them all."""
    choices = list(choices)
    match = find_closest_match(word, choices)
    return f"Did you mean '{match}'?" if match else f"Choose from: {', '.join(choices)}."


@contextmanager
def translate_write_errors(destination: PurePath | str, hint: MessageLike) -> Iterator[None]:
    """Raise `InputError` for an `OSError`, such as a full disk, while writing to `destination`."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(t"{destination}: cannot write there ({cause}). {hint}") from None


@contextmanager
def add_error_prefix(source: MessageLike | PurePath) -> Iterator[None]:
    """Start the message of any `InputError` with `source`, the file that it concerns."""
    try:
        yield
    except InputError as error:
        prefixed = InputError(t"{source}: {error.message}")
        prefixed.parameter = error.parameter
        raise prefixed from None
