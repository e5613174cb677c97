"""Read a file of measured round-trip times, and downsample it for storage in a scenario."""

import re
from pathlib import Path

from scenarios.errors import InputError

MAX_LATENCY_SAMPLES = 1_000
_MIN_LATENCY_SAMPLES = 20
_MAX_FILE_BYTES = 100_000_000
# A comma is a decimal separator unless exactly three digits follow it, which is ambiguous.
_NUMBER_PATTERN = re.compile(r"\d+(\.\d*|,\d{1,2}|,\d{4,})?([eE][-+]?\d\d?)?")


def read_latency_samples(path: Path) -> list[float]:
    """Return at most `MAX_LATENCY_SAMPLES` evenly spaced quantiles of the latencies in `path`.

    The file has one number of milliseconds per line, optionally below a header.

    Raises:
        InputError: The file is unreadable, too large or malformed, or has too few samples.
    """
    latencies_ms: list[float] = []
    for line_number, line in enumerate(_read_lines(path), start=1):
        cell = line.strip(' \t",;').removesuffix("ms").strip()
        if _NUMBER_PATTERN.fullmatch(cell):
            latencies_ms.append(float(cell.replace(",", ".")))
        elif cell and (latencies_ms or re.search(r"[,;\t]", cell)):
            raise InputError(
                t"{path}: line {line_number}: expected one number of milliseconds, with no other "
                t"column and no thousands separator, got '{line[:40]}'."
            )
    total_count = len(latencies_ms)
    if total_count < _MIN_LATENCY_SAMPLES:
        raise InputError(
            t"{path}: expected at least {_MIN_LATENCY_SAMPLES} samples, found {total_count}."
        )
    latencies_ms.sort()
    quantile_count = min(total_count, MAX_LATENCY_SAMPLES)
    return [
        latencies_ms[int((index + 0.5) * total_count / quantile_count)]
        for index in range(quantile_count)
    ]


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(t"{path}: a file of samples may be at most {_MAX_FILE_BYTES:,} bytes.")
        return path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(t"{path}: the samples cannot be read ({cause}).") from None
