"""The base class of the results that are not stored as a directory."""

from abc import abstractmethod
from typing import Self

from cygnet.display.terminal.notebook import render_terminal_html
from cygnet.display.text import add_text
from cygnet.stats.estimates import ResultModel


class PrintableResult(ResultModel):
    """Adds text, JSON and notebook display to a class of `cygnet.analysis.reports`.

    A subclass imports its charts inside `plot`, because Altair is slow to import.
    """

    @classmethod
    def from_report(cls, report: ResultModel) -> Self:
        """Wrap an instance of the report class that `cls` extends, and set its text fields."""
        return cls(**vars(add_text(report)))

    @abstractmethod
    def print(self) -> None:
        """Print the result as the command of the same name does."""

    def to_json(self) -> str:
        """Return what the command prints with `--json`."""
        return self.model_dump_json(indent=2)

    def _repr_html_(self) -> str:
        return render_terminal_html(self.print)
