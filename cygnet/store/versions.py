"""Hashes of the code and the libraries that produced a result or a model."""

import hashlib
from functools import cache
from importlib.metadata import version

from sim.source_hash import CORE_PACKAGES, compute_source_hash

_TRAINING_LIBRARIES = (
    "numpy",
    "numba",
    "simpy",
    "scipy",
    "torch",
    "onnx",
    "onnxscript",
    "onnxruntime",
)
_LIBRARIES = (*_TRAINING_LIBRARIES, "pandas", "tea-tasting")


def get_package_versions() -> dict[str, str]:
    return {package: version(package) for package in ("cygnet", *_LIBRARIES)}


def compute_code_version() -> str:
    """Hash all that a result depends on, from the simulation to the statistics."""
    return _compute_hash(_LIBRARIES, "cygnet")


def compute_training_version() -> str:
    """Hash all that a trained model depends on."""
    return _compute_hash(_TRAINING_LIBRARIES, "cygnet/pipeline")


@cache
def _compute_hash(libraries: tuple[str, ...], source_directory: str) -> str:
    parts = [
        *map(version, libraries),
        compute_source_hash(*CORE_PACKAGES),
        compute_source_hash(source_directory),
    ]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]
