"""Create directories and files atomically, without ever replacing an existing one."""

import itertools
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from scenarios.errors import CHOOSE_DIRECTORY_HINT, InputError, translate_write_errors
from scenarios.messages import Message, MessageLike, Parameter

StrPath = str | PathLike[str]

DEFAULT_STORE_DIRECTORY = "runs"
UNWRITABLE_STORE_HINT = Message(t"Choose another directory with {Parameter('out')}.")
_TEMPORARY_PREFIX = ".cygnet-partial-"
_MAX_TEMPORARY_AGE_S = 7 * 24 * 3_600


def ensure_writable(directory: Path, hint: MessageLike = UNWRITABLE_STORE_HINT) -> None:
    """Create and test `directory` before any work starts, and remove what killed runs left."""
    with translate_write_errors(directory, hint), allocate_temporary_path(directory) as probe:
        directory.mkdir(parents=True, exist_ok=True)
        probe.touch()
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _MAX_TEMPORARY_AGE_S:
                _remove_path(path)


@contextmanager
def allocate_temporary_path(directory: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused hidden path in `directory`, and remove whatever is there on exit."""
    path = directory / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex}{suffix}"
    try:
        yield path
    finally:
        _remove_path(path)


def make_slug(name: str) -> str:
    """Return a user's name in a form that is safe as part of a directory name."""
    encodable = os.fsdecode(name.encode(sys.getfilesystemencoding(), "replace"))
    return re.sub(r"\W+", "-", encodable)[:40].strip("-") or "run"


def find_unused_path(parent: Path, name: str) -> Path:
    """Return the first of NAME, NAME-2 and so on that does not exist in `parent`."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(
        parent / candidate for candidate in names if not os.path.lexists(parent / candidate)
    )


def create_directory_atomically(
    parent: Path, name: str, write_files: Callable[[Path], None]
) -> Path:
    """Fill a hidden directory, and rename it to `find_unused_path(parent, name)`."""
    with (
        translate_write_errors(parent, UNWRITABLE_STORE_HINT),
        allocate_temporary_path(parent) as temporary,
    ):
        temporary.mkdir()
        write_files(temporary)
        while True:
            path = find_unused_path(parent, name)
            try:
                return temporary.rename(path)  # This fails if the target has files.
            except OSError:
                if not path.exists():
                    raise


def delete_directory_atomically(path: Path) -> None:
    """Rename the directory to a hidden name first, so that no reader sees part of it."""
    with (
        translate_write_errors(path, UNWRITABLE_STORE_HINT),
        allocate_temporary_path(path.parent) as temporary,
    ):
        path.rename(temporary)


@contextmanager
def create_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffixes to write to, and then rename it to `path`."""
    validate_new_path(path)
    with allocate_temporary_path(path.parent, "".join(path.suffixes[-2:])) as temporary:
        yield temporary
        validate_new_path(path)
        with translate_write_errors(path, CHOOSE_DIRECTORY_HINT):
            temporary.rename(path)


def write_new_text_file(path: Path, text: str) -> None:
    with (
        create_file_atomically(path) as temporary,
        translate_write_errors(path, CHOOSE_DIRECTORY_HINT),
    ):
        temporary.write_text(text, encoding="utf-8")


def validate_new_path(path: Path) -> None:
    """Raise `InputError` if `path` exists, or if its directory cannot be written to."""
    if os.path.lexists(path):
        raise InputError(t"{path}: already exists. Choose another name.")
    ensure_writable(path.parent, CHOOSE_DIRECTORY_HINT)


def _remove_path(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
