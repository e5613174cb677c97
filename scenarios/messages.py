"""Messages that refer to parameters and files without fixing how an interface spells them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from string.templatelib import Interpolation, Template, convert


@dataclass(frozen=True)
class Parameter:
    """A reference to a parameter of a public function.

    Attributes:
        name: The Python keyword, such as "time_format".
        value: A value to show with the name, or None to show the name alone.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


type MessageLike = str | Template | Message
type _Part = str | Parameter | PurePath


class Message:
    """Text whose parameters and paths stay objects until an interface renders it.

    Build one from a template string. An interpolated `Parameter` or path is kept, a nested message
    is spliced in, and any other value is formatted as in an f-string:

        Message(t"{path}: has no column 'arm'. Name it with {Parameter('columns')}.")

    `str(message)` spells parameters as Python keywords.
    """

    def __init__(self, *texts: MessageLike | _Part) -> None:
        self._parts = tuple(part for text in texts for part in _iter_parts(text))

    def __str__(self) -> str:
        return self.render()

    def __bool__(self) -> bool:
        return any(self._parts)

    def render(
        self,
        format_parameter: Callable[[Parameter], str] = str,
        format_path: Callable[[PurePath], str] = str,
    ) -> str:
        """Return the text, with parameters and paths spelled by the given functions."""

        def format_part(part: _Part) -> str:
            if isinstance(part, Parameter):
                return format_parameter(part)
            return format_path(part) if isinstance(part, PurePath) else part

        return "".join(map(format_part, self._parts))

    def map_parameters(self, function: Callable[[Parameter], Parameter]) -> Message:
        """Return a copy in which each parameter is replaced by `function(parameter)`."""
        return Message(
            *(function(part) if isinstance(part, Parameter) else part for part in self._parts)
        )


def join_messages(separator: str, messages: Iterable[MessageLike | _Part]) -> Message:
    """Join the messages that are not empty, as `str.join` does."""
    non_empty = filter(None, map(Message, messages))
    return Message(*[part for message in non_empty for part in (separator, message)][1:])


def _iter_parts(text: MessageLike | _Part | Interpolation[object]) -> Iterator[_Part]:
    match text:
        case Message():
            yield from text._parts
        case Template():
            for item in text:
                yield from _iter_parts(item)
        case Interpolation(value=Message() | Template() | Parameter() | PurePath() as value):
            yield from _iter_parts(value)
        case Interpolation():
            yield format(convert(text.value, text.conversion), text.format_spec)
        case _:
            yield text
