"""The arguments and options that several commands take, and the parsers of their text."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cygnet.store.directories import DEFAULT_STORE_DIRECTORY
from scenarios.errors import InputError
from scenarios.messages import Parameter

if TYPE_CHECKING:
    from scenarios.schema import Scenario

DEFAULT_STORE_PATH = Path(DEFAULT_STORE_DIRECTORY)

ScenarioArgument = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO",
        help="A scenario's YAML file, or the name of a bundled scenario, such as launch or quick.",
    ),
]
RunArgument = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A run's path, its directory name in the store, or a scenario's name for its newest "
        "run.",
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a setting, such as arms.meta.epsilon=0.2. Can be repeated.",
    ),
]
SeedOption = Annotated[int | None, typer.Option(help="Replace the scenario's seed.")]
ReplicatesOption = Annotated[
    int | None,
    typer.Option(
        help="The number of seeds to simulate, each with its own training. By default 3, unless "
        "the scenario sets it."
    ),
]
OutputDirectoryOption = Annotated[
    Path, typer.Option(metavar="DIR", help="The directory in which runs are stored.")
]
PortOption = Annotated[
    int | None,
    typer.Option(help="The dashboard's port. By default the first free port from 8501."),
]


def load_scenario_and_start_workers(
    source: str,
    assignments: list[str] | None,
    seed: int | None,
    replicates: int | None,
    options: Mapping[str, Any],
) -> Scenario:
    """Validate a scenario before any slow import, and then start the local workers.

    The workers import their modules while this process imports its own.
    """
    from cygnet.execution.local import start_workers_early
    from scenarios.loader import load_scenario

    scenario = load_scenario(source, parse_overrides(assignments), seed, replicates)
    if not options["scheduler"]:
        start_workers_early(options["workers"], "cygnet.pipeline.rollout")
    return scenario


def parse_overrides(assignments: list[str] | None) -> dict[str, Any]:
    """Parse the values of `--set` into new settings by dotted key."""
    from scenarios.loader import parse_override_assignments

    return parse_override_assignments(assignments or ())


def parse_list(text: str) -> list[str]:
    """Split `text` at commas, and drop the empty items."""
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_vary_option(assignment: str) -> dict[str, list[Any]]:
    """Parse `KEY=A,B,C`, in which each value is YAML."""
    from scenarios.yaml_io import parse_yaml

    key, _, values = assignment.partition("=")
    return {key.strip(): parse_yaml(f"[{values}]", t"{Parameter('vary', assignment)}")}


def parse_key_value_pairs(
    text: str, parameter: str, allow_empty_values: bool = False
) -> dict[str, str]:
    """Parse `NAME=VALUE,...`. `parameter` is the Python keyword that an error names."""
    pairs = {}
    for item in parse_list(text):
        name, separator, value = (part.strip() for part in item.partition("="))
        if not (name and separator and (value or allow_empty_values)):
            raise InputError(t"expected NAME=VALUE, got {item!r}.", parameter=parameter)
        if name in pairs:
            raise InputError(t"{name!r} is given more than once.", parameter=parameter)
        pairs[name] = value
    return pairs


def parse_column_mapping(text: str, parameter: str = "columns") -> dict[str, str]:
    """Parse `NAME=COLUMN,...`, in which an empty COLUMN means that the column NAME is ignored."""
    return parse_key_value_pairs(text, parameter, allow_empty_values=True)
