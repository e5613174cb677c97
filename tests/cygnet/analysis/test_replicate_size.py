"""The number of users in the replicates after the first."""

import numpy as np
import pandas as pd
import pytest

from cygnet.analysis import replicate_size
from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.replicate_size import choose_later_user_count

USER_COUNTS = (600, 1_200, 2_400)  # `heuristic_run` has 2,400 users.


@pytest.fixture
def choose_for_variance_ratio(heuristic_run, monkeypatch):
    """Return a function that chooses, given the variance between scenes over that between users."""
    monkeypatch.setattr(replicate_size, "LATER_USER_COUNTS", USER_COUNTS)
    experiment = heuristic_run.trial

    def choose_user_count(ratio_by_arm, baseline="random"):
        rows = []
        for arm, ratio in ratio_by_arm.items():
            lifts = compute_true_lifts(experiment, "ctr", "overall", baseline, arm)
            rows.append(("overall", "ctr", baseline, arm, ratio * lifts.standard_error[0] ** 2))
        columns = ["by", "metric", "arm", "other", "variance"]
        return choose_later_user_count(experiment, pd.DataFrame(rows, columns=columns))

    return choose_user_count


# With k times fewer users, a total variance r grows to r + k − 1, and may grow by 21%. So a quarter
# of the users needs r ≥ 14.3, and half of them r ≥ 4.8.
@pytest.mark.parametrize(
    ("ratio", "expected_count"),
    [(14.4, 600), (14.2, 1_200), (4.8, 1_200), (4.7, 2_400), (0, 2_400), (np.nan, 2_400)],
)
def test_count_follows_the_closed_form(ratio, expected_count, choose_for_variance_ratio):
    assert choose_for_variance_ratio({"oracle": ratio}) == expected_count


def test_noisiest_comparison_decides(choose_for_variance_ratio):
    assert choose_for_variance_ratio({"oracle": 100, "default": 6}) == 1_200


def test_lift_over_the_previous_arm_decides(choose_for_variance_ratio, heuristic_scenario):
    _, previous_arm, arm, *_ = heuristic_scenario["arms"]
    assert choose_for_variance_ratio({arm: 6}, baseline=previous_arm) == 1_200


def test_count_never_exceeds_that_of_the_first_replicate(heuristic_run):
    no_variances = pd.DataFrame(columns=["by", "metric", "arm", "other", "variance"])
    assert choose_later_user_count(heuristic_run.trial, no_variances) == 2_400
