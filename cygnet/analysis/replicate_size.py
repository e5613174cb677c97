"""Choose how many users the replicates after the first simulate."""

from itertools import pairwise

import numpy as np
import pandas as pd

from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.experiment_data import OVERALL, ExperimentData

LATER_USER_COUNTS = (2_500, 5_000, 10_000)
"""The choices. They are few, so that a replay usually finds the same rollouts in the cache."""
MAX_INTERVAL_GROWTH = 0.1


def choose_later_user_count(first_replicate: ExperimentData, scene_variances: pd.DataFrame) -> int:
    """Return the fewest users that widen no interval by over `MAX_INTERVAL_GROWTH`.

    That is relative to the largest of `LATER_USER_COUNTS`, for the deciding metrics and the
    guardrails. It covers each arm's lifts over the control and over the previous arm, which a run
    reports and a sweep's recommendation compares.

    The variance of a replicate's lift has a part from sampling users, which is inverse to their
    number, and a part from its world and its models. The variance between scenes underestimates the
    second part, so it errs towards more users. No lift is read, so the choice cannot bias one.

    Args:
        first_replicate: The first replicate's data.
        scene_variances: Its result of `compute_between_scene_variance`.
    """
    scenario = first_replicate.scenario
    assert scenario is not None
    first_count = scenario.users.count
    # Online updates train on all users, so fewer users would change their effect.
    if any(map(scenario.has_online_updates, scenario.arms.values())):
        return first_count

    plan = first_replicate.design.plan
    previous_arms = scene_variances["other"].map(
        {arm: previous for previous, arm in pairwise(scenario.arms)}
    )
    rows = scene_variances[
        (scene_variances["by"] == OVERALL)
        & (scene_variances["arm"].eq(scenario.control) | scene_variances["arm"].eq(previous_arms))
        & scene_variances["metric"].isin([*plan.deciding, *plan.guardrails])
    ]
    standard_errors = [
        compute_true_lifts(first_replicate, metric, OVERALL, baseline, arm).standard_error
        for metric, baseline, arm in rows[["metric", "arm", "other"]].itertuples(index=False)
    ]
    user_variance = np.square(standard_errors).reshape(-1, 1)
    world_variance = np.fmax(rows[["variance"]].to_numpy(float) - user_variance, 0)
    user_counts = np.minimum(LATER_USER_COUNTS, first_count)
    # Replicates have equal weights. The shape is [lifts, choices].
    total_variance = world_variance + user_variance * first_count / user_counts
    is_precise = total_variance <= (1 + MAX_INTERVAL_GROWTH) ** 2 * total_variance[:, -1:]
    return int(user_counts[is_precise.all(axis=0)].min(initial=user_counts[-1]))
