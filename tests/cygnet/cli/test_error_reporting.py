"""The exit code of each kind of error, and how its message names a parameter."""

import inspect
import re
import signal
import sys

import pandas as pd
import pytest
import typer.main

import cygnet
import cygnet.cli
from scenarios.messages import Parameter

COMMANDS = typer.main.get_command(cygnet.cli.app).commands
MINIMAL_ARGUMENTS = {
    "analyze": ["log.csv", "--control=a"],
    "calibrate": ["log.csv", "--to=new.yaml"],
    "diagnose": ["quick", "--workers=1"],
    "evaluate": ["quick"],
    "export": ["quick"],
    "power": ["quick", "--workers=1"],
    "replay": ["quick"],
    "run": ["quick", "--workers=1"],
    "sweep": ["quick", "--workers=1"],
}


@pytest.fixture
def run_failing_command(monkeypatch, capsys):
    """Return a function that makes a command raise an error, and returns its code and stderr."""
    # `main` would otherwise change these settings for the whole test process.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(cygnet.cli, "configure_gc", lambda: None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def run_command(command, error):
        def raise_error(*_, **__):
            raise error

        monkeypatch.setitem(vars(cygnet), command, raise_error)
        monkeypatch.setattr(sys, "argv", ["cygnet", command, *MINIMAL_ARGUMENTS.get(command, ())])
        with pytest.raises(SystemExit) as exception_info:
            cygnet.cli.main()
        return exception_info.value.code, capsys.readouterr().err

    return run_command


@pytest.mark.parametrize(
    ("error", "expected_code"),
    [
        (cygnet.InputError("The input is invalid."), 2),
        (PermissionError(13, "Permission denied"), 2),
        (cygnet.WorkerKilledError("A worker was killed."), 1),
        (cygnet.OutOfMemoryError("An allocation failed."), 1),
        (MemoryError(), 1),
    ],
)
def test_error_type_determines_the_exit_code(error, expected_code, run_failing_command):
    exit_code, stderr = run_failing_command("init", error)
    assert exit_code == expected_code
    (message,) = stderr.splitlines()
    assert message.startswith(f"Error: {error}")


def test_invalid_argument_is_a_flag_in_the_cli_and_a_keyword_in_python(run_cli, tmp_path):
    path = tmp_path / "log.csv"
    log = pd.DataFrame({"user": range(4), "arm": list("abab"), "click": [0, 1, 1, 0]})
    log.assign(time="03/04/2027").to_csv(path, index=False)

    with pytest.raises(cygnet.InputError) as exception_info:
        cygnet.analyze(path, "a", time_format="%Q", out=tmp_path)
    assert exception_info.value.parameter == "time_format"
    assert "`time_format`" in str(exception_info.value)
    assert "--time-format" not in str(exception_info.value)

    process = run_cli("analyze", path, "--control=a", "--time-format=%Q")
    assert process.returncode == 2
    assert "--time-format" in process.stderr
    assert "time_format" not in process.stderr.replace(str(path), "")


@pytest.mark.parametrize(
    ("command", "parameter", "expected_name"),
    [
        ("analyze", "log", "LOG"),
        ("run", "log", "--log"),
        ("replay", "original", "RUN"),
        ("sweep", "epsilons", "--epsilon"),
        ("power", "draws", "`draws` (in Python)"),
    ],
)
def test_parameter_is_named_as_the_command_takes_it(
    command, parameter, expected_name, run_failing_command
):
    _, stderr = run_failing_command(command, cygnet.InputError("is invalid.", parameter))
    assert stderr == f"Error: {expected_name}: is invalid.\n"


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() & cygnet.__all__))
def test_no_parameter_is_named_as_a_flag_that_the_command_lacks(command, run_failing_command):
    names = list(inspect.signature(getattr(cygnet, command)).parameters)
    if "options" in names:
        from cygnet.execution.workers import ExecutionOptions

        names.remove("options")
        names += ExecutionOptions.__optional_keys__
    flags = {flag for parameter in COMMANDS[command].params for flag in parameter.opts}
    for name in names:
        _, stderr = run_failing_command(command, cygnet.InputError(t"{Parameter(name)}"))
        assert set(re.findall(r"--[\w-]+", stderr)) <= flags
