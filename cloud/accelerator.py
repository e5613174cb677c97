"""Selection of the hardware on which the cloud models train and score."""

import shutil

from cloud.trained_model import Accelerator
from scenarios.errors import InputError, format_suggestion

ACCELERATOR_CHOICES = ("auto", "cpu", "cuda")


def choose_accelerator(accelerator: str) -> Accelerator:
    """Resolve `accelerator` to "cpu" or "cuda". "auto" selects a GPU if one is available.

    Raises:
        InputError: `accelerator` is unknown, or it is "cuda" and torch cannot use a GPU.
    """
    if accelerator not in ACCELERATOR_CHOICES:
        suggestion = format_suggestion(accelerator, ACCELERATOR_CHOICES)
        raise InputError(t"'{accelerator}' is unknown. {suggestion}", parameter="accelerator")
    # Importing torch takes seconds, so "auto" skips it if no NVIDIA driver is installed.
    if accelerator == "cpu" or (accelerator == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if accelerator == "auto":
        return "cpu"
    cause = "detects no GPU" if torch.version.cuda else "was built without CUDA"
    raise InputError(
        t"'cuda' is unavailable, because torch {torch.__version__} {cause}. Use 'cpu' or 'auto'.",
        parameter="accelerator",
    )
