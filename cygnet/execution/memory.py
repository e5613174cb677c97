"""Check memory limits before work starts, and recognize failed allocations."""

from contextlib import suppress
from pathlib import Path

import psutil

from scenarios.errors import InputError
from scenarios.messages import Message, Parameter

OUT_OF_MEMORY_MESSAGE = Message(
    t"Out of memory. Reduce {Parameter('workers')}, users.count or training.warmup_users."
)
_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
# torch and ONNX Runtime have no exception type for a failed allocation, only these texts.
_ALLOCATION_FAILURE_TEXTS = ("can't allocate memory", "Failed to allocate memory", "bad_alloc")


def require_memory(
    bytes_per_task: float, concurrency: int, description: str, setting_names: str
) -> None:
    """Raise `InputError` unless `concurrency` tasks, each in its own process, fit in memory.

    The message starts with `description`, and advises the user to reduce `setting_names`.
    """
    total_limit, process_limit = _get_memory_limits()
    if bytes_per_task > min(total_limit, process_limit):
        required_bytes = bytes_per_task
        available_bytes = min(total_limit, process_limit)
        hint = t"Reduce {setting_names}."
    elif bytes_per_task * concurrency > total_limit:
        required_bytes = bytes_per_task * concurrency
        available_bytes = total_limit
        max_worker_count = int(total_limit // bytes_per_task)
        hint = t"Reduce {setting_names}, or use {Parameter('workers', max_worker_count)}."
    else:
        return
    raise InputError(
        t"{description} needs about {required_bytes / 1e9:.1f} GB of memory, but the limit is "
        t"{available_bytes / 1e9:.1f} GB. {hint}"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation in Python, torch or ONNX Runtime."""
    return isinstance(error, MemoryError) or any(
        text in str(error) for text in _ALLOCATION_FAILURE_TEXTS
    )


def _get_memory_limits() -> tuple[float, float]:
    """Return the limit in bytes for all processes together, and the limit for one process."""
    total_limit = process_limit = float(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):  # There is no cgroup, or it has no limit.
        total_limit = min(total_limit, int(_CGROUP_LIMIT_PATH.read_text()))
    if psutil.LINUX and (address_space_limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        process_limit = address_space_limit
    return total_limit, process_limit
