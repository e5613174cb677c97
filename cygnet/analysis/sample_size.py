"""The sample size of a test, shared by verdicts, the robustness check and `power`."""

import math

from scipy import special

from cygnet.analysis.experiment_data import ExperimentDesign
from cygnet.stats.estimates import ALPHA

TARGET_POWER = 0.8
_MAX_SAMPLE_SIZE = 10**10


def compute_detectable_z(alpha: float = ALPHA) -> float:
    """Return the effect, in standard errors, that a two-sided test finds with `TARGET_POWER`."""
    return float(special.ndtri(1 - alpha / 2) + special.ndtri(TARGET_POWER))


def compute_sample_size(
    design: ExperimentDesign,
    metric: str,
    current_size: float,
    standard_error: float | None,
    effect: float | None,
    is_small_sample: bool = False,
) -> int | None:
    """Return the number of units at which a verdict finds `effect` with `TARGET_POWER`.

    Args:
        design: Gives the number of comparisons that the verdict corrects for.
        metric: The metric's name.
        current_size: The number of units at which `standard_error` was measured.
        standard_error: That of the log lift.
        effect: The assumed true lift.
        is_small_sample: Whether to add the correction for Student's test (Guenther, 1981), as
            when the units are replicates.

    Returns:
        None if `standard_error` or `effect` is missing or zero, or if the size is impractical.
    """
    if not (standard_error and effect):
        return None
    alpha = design.plan.get_alpha(metric) / (len(design.arms) - 1)
    size = current_size * (compute_detectable_z(alpha) * standard_error / math.log1p(effect)) ** 2
    if is_small_sample:
        size += special.ndtri(1 - alpha / 2) ** 2 / 2
    return math.ceil(size) if size < _MAX_SAMPLE_SIZE else None
