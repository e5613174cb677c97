"""`init`: write a scenario file to start from."""

from pathlib import Path

from cygnet.store.directories import StrPath, write_new_text_file
from scenarios.template import render_starter_scenario

_MAX_NAME_LENGTH = 100


def init(name: StrPath = "scenario") -> Path:
    """Write a scenario file in which every setting has its default value and a comment.

    Args:
        name: The path of the new file. ".yaml" is appended unless it ends in ".yaml" or ".yml".

    Returns:
        The path of the file.

    Raises:
        InputError: The file already exists, or cannot be written.
    """
    path = Path(name) if Path(name).suffix in (".yaml", ".yml") else Path(f"{name}.yaml")
    write_new_text_file(path, render_starter_scenario(path.stem[:_MAX_NAME_LENGTH]))
    return path
