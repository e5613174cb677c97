"""A fixture that runs the `cygnet` command in a subprocess."""

import subprocess
import sys

import pytest


@pytest.fixture
def run_cli(tmp_path):
    """Return a function that runs `python -m cygnet` in `tmp_path`, and captures its output."""

    def run_command(*arguments, python_flags=()):
        command = [sys.executable, *python_flags, "-m", "cygnet", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return run_command
