"""AUC and log loss."""

import numpy as np
import pytest
from sklearn import metrics

from cygnet.stats.prediction import compute_auc, compute_log_loss


@pytest.fixture
def predictions():
    """Return scores with ties, click labels and groups. Group 9 has no clicks."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=900).round(1)
    groups = rng.choice([3, 5, 9], 900, p=[0.6, 0.3, 0.1])
    clicked = (rng.normal(scores) > 1) & (groups != 9)
    return scores, clicked, groups


def test_auc_matches_scikit_learn_with_ties(predictions):
    scores, clicked, groups = predictions
    auc = compute_auc(scores, clicked, np.zeros_like(groups))
    assert auc.value == pytest.approx(metrics.roc_auc_score(clicked, scores))


def test_grouped_auc_averages_the_groups_with_both_outcomes_by_row_count(predictions):
    scores, clicked, groups = predictions
    group_aucs = [
        metrics.roc_auc_score(clicked[groups == group], scores[groups == group]) for group in (3, 5)
    ]
    expected = np.average(group_aucs, weights=np.bincount(groups)[[3, 5]])
    assert compute_auc(scores, clicked, groups).value == pytest.approx(expected)


def test_auc_is_none_without_clicks_or_without_rows(predictions):
    scores, clicked, groups = predictions
    assert compute_auc(scores, np.zeros_like(clicked), groups) is None
    assert compute_auc(scores[:0], clicked[:0], groups[:0]) is None


def test_log_loss_matches_scikit_learn(predictions):
    scores, clicked, _ = predictions
    expected = metrics.log_loss(clicked, 1 / (1 + np.exp(-scores)))
    assert compute_log_loss(scores, clicked).value == pytest.approx(expected)


def test_auc_standard_error_accounts_for_correlation_within_a_user():
    rng = np.random.default_rng(0)
    user_indices = np.arange(100).repeat(10)
    aucs = []
    for _ in range(400):
        scores = rng.normal(size=100)[user_indices] + rng.normal(0, 0.5, 1000)
        clicked = scores + rng.normal(size=100)[user_indices] > 0.5
        auc = compute_auc(scores, clicked, np.zeros_like(user_indices))
        aucs.append(auc.aggregate_by_user(user_indices, 100))
    empirical_std = np.std([auc.value for auc in aucs])
    assert np.mean([auc.standard_error for auc in aucs]) == pytest.approx(empirical_std, rel=0.1)
