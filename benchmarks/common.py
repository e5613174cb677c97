"""Measurement and table helpers that the benchmarks share."""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from scipy import stats

CURRENT_CHECKOUT = Path(__file__).resolve().parents[1]
_MEMORY_SAMPLE_INTERVAL_S = 0.2
# A cached rollout would be timed in place of a simulation.
os.environ["CYGNET_CACHE_ROLLOUTS"] = "0"


class ResourceUsage(NamedTuple):
    """The cost of running a command.

    Attributes:
        wall_time_s: The time from its start to its exit.
        peak_memory_gb: The peak of the summed resident set sizes of its process tree.
    """

    wall_time_s: float
    peak_memory_gb: float

    def __str__(self) -> str:
        return f"{self.wall_time_s:.1f} s, {self.peak_memory_gb:.1f} GB"


class CommandTiming(NamedTuple):
    """The output of a command, and wall-clock times from its start.

    Attributes:
        total_s: The time until it exits.
        stdout: Its standard output.
        stderr_lines: Each line of its standard error, after the time at which it was printed.
    """

    total_s: float
    stdout: str
    stderr_lines: list[tuple[float, str]]

    def get_stderr_time_s(self, prefix: str) -> float:
        """Return the time of the first line of standard error that starts with `prefix`."""
        return next(time_s for time_s, line in self.stderr_lines if line.startswith(prefix))


def time_command(arguments: str, checkout: Path = CURRENT_CHECKOUT) -> CommandTiming:
    """Run `cygnet` from `checkout`. Raises `RuntimeError` with its standard error if it fails."""
    command = [sys.executable, "-m", "cygnet", *shlex.split(arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    start_time = time.perf_counter()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as stdout_file:
        with subprocess.Popen(
            command, env=environment, text=True, stdout=stdout_file, stderr=subprocess.PIPE
        ) as process:
            assert process.stderr is not None
            stderr_lines = [(time.perf_counter() - start_time, line) for line in process.stderr]
        total_s = time.perf_counter() - start_time
        if process.returncode:
            raise RuntimeError("".join(line for _, line in stderr_lines))
        stdout_file.seek(0)
        return CommandTiming(total_s, stdout_file.read(), stderr_lines)


def measure_python_process(*arguments: object) -> ResourceUsage:
    """Run `python` with `arguments`, and sample its memory five times a second.

    Raises:
        RuntimeError: The process fails. The message is its standard error.
    """
    command = [sys.executable, *map(str, arguments)]
    peak_bytes = 0
    start_time = time.perf_counter()
    with tempfile.TemporaryFile("w+") as stderr_file:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr_file)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, _measure_resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_MEMORY_SAMPLE_INTERVAL_S)
        if process.returncode:
            stderr_file.seek(0)
            raise RuntimeError(stderr_file.read())
    return ResourceUsage(time.perf_counter() - start_time, peak_bytes / 1e9)


def measure_cygnet_command(*arguments: object) -> ResourceUsage:
    """Run `cygnet` with `arguments` in a new process, and return its time and memory."""
    return measure_python_process("-m", "cygnet", *arguments)


def print_machine_info() -> None:
    """Print the processor, the memory, the operating system and the Python version."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):  # On Linux, only this file has the processor's model name.
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0]
    print(
        f"{os.cpu_count()} cores of {processor.strip().removeprefix(': ')}, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}\n"
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table for the manual. Each row is printed as soon as `rows` yields it."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(flush=True)


def format_mean_with_interval(fractions: Iterable[float | None]) -> str:
    """Return the mean in percent, with the half-width of its 95% interval. None counts as NaN."""
    percentages = 100 * np.array(list(fractions), float)
    if len(percentages) == 1:
        return f"{percentages[0]:+.3f}%"
    margin = stats.t.ppf(0.975, len(percentages) - 1) * stats.sem(percentages)
    return f"{percentages.mean():+.3f}% ± {margin:.3f}"


def _measure_resident_bytes(process_id: int) -> int:
    """Return the summed resident set size of a process and all its descendants."""
    root = psutil.Process(process_id)
    return sum(process.memory_info().rss for process in [root, *root.children(recursive=True)])
