"""The Typer application, and the options and output handling that its commands share."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Protocol, cast

import typer

from cygnet.cli.options import parse_list
from cygnet.cli.parameter_names import translate_parameter_names
from scenarios.errors import InputError
from scenarios.messages import Parameter

if TYPE_CHECKING:
    from cygnet.analysis.quality_gate import QualityGate
    from cygnet.results.runs import Run

app = typer.Typer(
    help="Simulate and analyze A/B tests of device-cloud recommenders. Start with `cygnet demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class ExitCode(IntEnum):
    """The exit codes of a command that does not succeed."""

    RUNTIME_FAILURE = 1  # A worker was killed, or memory ran out.
    INVALID_INPUT = 2
    QUALITY_GATE_FAILURE = 3


class CommandResult(Protocol):
    """A result that a command can print as text or as JSON."""

    def to_json(self) -> str: ...

    def print(self) -> None: ...


CommandFunction = Callable[..., CommandResult | None]


def _create_option(
    name: str, value_type: Any, default: object, *flags: str, **typer_settings: Any
) -> inspect.Parameter:
    """Return a keyword parameter that Typer turns into an option."""
    annotation = Annotated[value_type, typer.Option(*flags, **typer_settings)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


_JSON_OPTION = _create_option("as_json", bool, False, "--json", help="Print the result as JSON.")
_EXECUTION_OPTIONS = [
    _create_option(
        "workers",
        int | None,
        None,
        help="The number of worker processes. By default one per core, up to 8.",
    ),
    _create_option(
        "scheduler",
        str | None,
        None,
        metavar="ADDRESS",
        help="Run the tasks on the Dask cluster that has this scheduler.",
    ),
    _create_option(
        "accelerator",
        str,
        "auto",
        metavar="auto|cpu|cuda",
        help="Where the cloud models are trained and scored.",
    ),
]


def register_command(
    name: str,
    panel: str,
    positional_names: Mapping[str, str] | None = None,
    gate_checks: Sequence[str] = (),
) -> Callable[[CommandFunction], None]:
    """Return a decorator that adds a function to `app`, together with the shared options.

    A function that takes `**options` gets the execution options and progress bars. One that returns
    a result gets `--json`, and its result is printed. Its docstring is the command's help.

    Args:
        name: The name of the command.
        panel: The heading under which `cygnet --help` lists the command.
        positional_names: For error messages, the name in the usage line of each positional
            argument, by its keyword in the public function that the command calls.
        gate_checks: The checks that `--fail-on` accepts. If any, the function must return a run.
    """

    def decorator(function: CommandFunction) -> None:
        signature = inspect.signature(function)
        parameters = dict(signature.parameters)
        takes_execution_options = parameters.pop("options", None) is not None
        cli_parameters = list(parameters.values())
        if signature.return_annotation is not None:
            cli_parameters.append(_JSON_OPTION)
        if gate_checks:
            cli_parameters += _create_gate_options(gate_checks)
        if takes_execution_options:
            cli_parameters += _EXECUTION_OPTIONS

        @wraps(function)
        def wrapper(
            as_json: bool = False, fail_on: str = "", margin: str | None = None, **arguments: Any
        ) -> None:
            with translate_parameter_names(positional_names or {}):
                gate = _parse_gate(fail_on, margin, gate_checks) if fail_on or margin else None
                if takes_execution_options:
                    result = _call_with_progress(function, arguments)
                else:
                    result = function(**arguments)
                if result is not None:
                    _print_result(result, as_json)
            if gate:
                _exit_if_gate_fails(gate, cast("Run", result))

        wrapper.__signature__ = signature.replace(parameters=cli_parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {
            parameter.name: parameter.annotation for parameter in cli_parameters
        }
        app.command(name, rich_help_panel=panel)(wrapper)

    return decorator


def _call_with_progress(
    function: CommandFunction, arguments: Mapping[str, Any]
) -> CommandResult | None:
    """Call `function`, and show its progress and its provisional results on stderr."""
    from cygnet.display.terminal.progress import show_terminal_progress

    with show_terminal_progress() as progress:
        return function(
            **arguments, progress=progress, provisional=lambda text: print(text, file=sys.stderr)
        )


def _print_result(result: CommandResult, as_json: bool) -> None:
    if as_json:
        print(result.to_json())
    else:
        result.print()


def _create_gate_options(checks: Sequence[str]) -> list[inspect.Parameter]:
    return [
        _create_option(
            "fail_on",
            str,
            "",
            metavar=",".join(checks),
            help="Exit with code 3 if an arm fails any of these checks.",
        ),
        _create_option(
            "margin",
            str | None,
            None,
            metavar="PERCENT",
            help="The relative loss that --fail-on worse tolerates. By default 0.5%.",
        ),
    ]


def _parse_gate(fail_on: str, margin: str | None, available_checks: Sequence[str]) -> QualityGate:
    from cygnet.analysis.quality_gate import DEFAULT_MARGIN, QualityGate

    checks = parse_list(fail_on)
    if not checks:
        raise InputError(t"has no effect without {Parameter('checks')}.", parameter="margin")
    return QualityGate.from_options(checks, margin or DEFAULT_MARGIN, available_checks)


def _exit_if_gate_fails(gate: QualityGate, run: Run) -> None:
    from cygnet.display.messages import format_notices

    if failures := gate.list_failures(run.report):
        for cause in format_notices(failures):
            print(f"Failed: {cause}", file=sys.stderr)
        raise typer.Exit(ExitCode.QUALITY_GATE_FAILURE)
