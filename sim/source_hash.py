"""A hash of Cygnet's source code, which is part of the cache key of all derived artifacts."""

import hashlib
from functools import cache
from pathlib import Path

CORE_PACKAGES = ("scenarios", "sim", "cloud", "device", "controller")


@cache
def compute_source_hash(*directories: str) -> str:
    """Return a hash of the Python files under `directories`, relative to the source root."""
    digest = hashlib.sha256()
    for directory in directories:
        for path in sorted((Path(__file__).parents[1] / directory).rglob("*.py")):
            digest.update(path.read_text("utf-8").encode())  # Text mode normalizes line endings.
    return digest.hexdigest()[:16]
