"""Print docs/api.md, which is generated from the docstrings. `make docs` runs this."""

import inspect
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path

import griffe

import cygnet
import cygnet.plugins

INTRODUCTION = """\
# Python API reference

`make docs` generates this page from the docstrings, which `help()` shows too.
[Scenarios and commands](scenarios.md#python) has an example, and [Reading results](results.md)
explains the fields of `Run.report`. Lifts and shares are fractions: 0.05 is +5%.
"""
ERROR_NAMES = ("CygnetError", "InputError", "WorkerKilledError", "OutOfMemoryError")
# No function returns these, but methods of `Run` do.
BREAKDOWN_PATHS = (
    "cygnet.results.breakdowns.Breakdown",
    "cygnet.results.breakdowns.LatencyBreakdown",
)


def render_api_reference() -> str:
    """Return the Markdown of the whole page."""
    loader = griffe.GriffeLoader(
        search_paths=[Path(__file__).parents[1]],
        docstring_parser="google",
        docstring_options={
            "warnings": False,
            "returns_multiple_items": False,
        },
    )
    for package in ("cygnet", "sim", "scenarios"):
        loader.load(package)
    modules = loader.modules_collection

    def find_definition(value: object) -> griffe.Object:
        return modules[f"{value.__module__}.{value.__name__}"]

    exports = [getattr(cygnet, name) for name in cygnet.__all__]
    functions = [find_definition(value) for value in exports if inspect.isfunction(value)]
    returned_paths = [getattr(function.returns, "canonical_path", "") for function in functions]
    result_paths = [path for path in returned_paths if path.startswith("cygnet.")]
    sections = {
        "Functions": functions,
        "Execution options": [modules["cygnet.execution.workers.ExecutionOptions"]],
        "Results": [modules[path] for path in dict.fromkeys([*result_paths, *BREAKDOWN_PATHS])],
        "Errors": [find_definition(getattr(cygnet, name)) for name in ERROR_NAMES],
        "Plug-ins": [
            find_definition(getattr(cygnet.plugins, name)) for name in cygnet.plugins.__all__
        ],
    }
    blocks = [INTRODUCTION.strip()]
    for title, definitions in sections.items():
        blocks.append(f"## {title}")
        for definition in definitions:
            blocks.extend(render_definition(definition))
    return "\n\n".join(blocks) + "\n"


def render_definition(definition: griffe.Object) -> Iterator[str]:
    """Yield the Markdown blocks of one function or class."""
    yield f"### {definition.name}"
    if definition.is_function:
        yield f"`cygnet.{format_signature(definition)}`"
    yield get_description(definition)
    items = list(render_section_items(definition))
    if definition.is_class:
        for base in definition.resolved_bases:
            items.extend(render_section_items(base))
        items.extend(render_member_items(definition))
    if items:
        yield "\n".join(items)


def get_description(definition: griffe.Object) -> str:
    """Return the docstring's text outside its Args, Attributes, Returns and Raises sections."""
    sections = definition.docstring.parsed
    return "\n\n".join(section.value for section in sections if section.kind == "text")


def render_section_items(definition: griffe.Object) -> Iterator[str]:
    """Yield a list item for each argument, attribute, return value and error of the docstring."""
    for section in definition.docstring.parsed if definition.docstring else []:
        for entry in [] if section.kind == "text" else section.value:
            match section.kind:
                case "returns":
                    label = "Returns"
                case "raises":
                    label = f"Raises `{entry.annotation}`"
                case _:
                    label = f"`{entry.name}`"
            yield f"- {label}: {join_lines(entry.description)}"


def render_member_items(definition: griffe.Class) -> Iterator[str]:
    """Yield a list item for each documented public member, inherited ones included."""
    for name, member in definition.all_members.items():
        is_constructor = "classmethod" in member.labels
        if member.docstring and not name.startswith("_") and not is_constructor:
            label = format_signature(member) if member.is_function else name
            yield f"- `{label}`: {join_lines(get_description(member))}"
            yield from (f"  {item}" for item in render_section_items(member))


def format_signature(function: griffe.Function) -> str:
    """Return the function's name and its parameters, with the values of their defaults."""
    signature = inspect.signature(
        griffe.dynamic_import(function.canonical_path), annotation_format=Format.STRING
    )
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in signature.parameters.items()
        if name != "self"
    ]
    return f"{function.name}{inspect.Signature(parameters)}"


def join_lines(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    print(render_api_reference(), end="")
