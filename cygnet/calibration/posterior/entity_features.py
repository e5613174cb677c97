"""Item and user features that are computed directly from the log, without a click model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cygnet.calibration.posterior.training_log import ImpressionArrays, TrainingLog
from cygnet.ingestion.feature_encoding import encode_feature_columns, parse_numeric_levels
from sim.arrays import Floats, Ints

_MAX_CATEGORY_COUNT = 48
_MAX_CATEGORY_COLUMN_CARDINALITY = 1_000
_MAX_INFERRED_CATEGORY_COUNT = 24
_MAX_CLUSTERED_ITEM_COUNT = 5_000
_COMPONENT_COUNT = 8
_POWER_ITERATION_COUNT = 8
_CLICK_EFFECT_PRIOR_PRECISION = 4.0  # a prior standard deviation of 0.5 in log-odds


@dataclass(frozen=True)
class EntityFeatures:
    """The categories and the feature matrices of items and users.

    The samplers use only `item_features` and `user_features`, which do not depend on clicks.
    Rankers also get the click features.

    Attributes:
        category_names: The name of each category index.
        category_column: The item column that gave the categories, or None if they are inferred.
        category_indices: [items]
        scene_item_impressions: [scenes, items], impression counts.
        item_features: [items, features], popularity and then the item's attributes.
        item_click_features: [items, 1], the item's click effect.
        user_features: [users, features]. The first `_COMPONENT_COUNT` are principal components of
            the logging ranker's category exposure. Activity and the user's attributes follow.
        user_click_features: [users, features], the user's click effect, and principal components
            of their click effects by category.
        category_loadings: [categories, `_COMPONENT_COUNT`], the loadings of category exposure.
    """

    category_names: list[str]
    category_column: str | None
    category_indices: Ints
    scene_item_impressions: sparse.csr_array
    item_features: Floats
    item_click_features: Floats
    user_features: Floats
    user_click_features: Floats
    category_loadings: Floats

    @classmethod
    def from_training_log(cls, log: TrainingLog, rows: ImpressionArrays) -> EntityFeatures:
        """Compute the features from `rows`, which are all or some of `log.impressions`."""
        user_count, item_count = len(log.user_table), len(log.item_table)
        scene_count = len(log.scene_names)
        scene_item = _count_pairs(rows.scene_indices, rows.item_indices, (scene_count, item_count))
        user_scene = _count_pairs(rows.user_indices, rows.scene_indices, (user_count, scene_count))
        item_shares = sparse.diags_array(1 / np.maximum(scene_item.sum(axis=1), 1)) @ scene_item
        item_impressions = scene_item.sum(axis=0)

        category_column = _find_category_column(log.item_table)
        if category_column is None:
            categories, category_names = _infer_categories(rows, user_scene, item_shares)
        else:
            categories, category_names = _encode_categories(
                log.item_table[category_column], item_impressions
            )
        category_count = len(category_names)
        pair_indices = rows.user_indices * np.int64(category_count) + categories[rows.item_indices]
        exposure_scores, category_loadings = _compute_exposure_components(
            pair_indices,
            (user_scene @ (item_shares @ np.eye(category_count)[categories])).astype(np.float32),
        )

        residuals = _ClickResiduals(rows, scene_item.sum(axis=1))
        category_click_scores, _ = _compute_principal_components(
            residuals.estimate_effects(pair_indices, user_count * category_count).reshape(
                user_count, category_count
            )
        )
        item_effects = residuals.estimate_effects(rows.item_indices, item_count)
        user_effects = residuals.estimate_effects(rows.user_indices, user_count)
        item_attributes = log.item_table.drop(columns=["item", category_column or "item"])
        return cls(
            category_names=category_names,
            category_column=category_column,
            category_indices=categories.astype(np.int32),
            scene_item_impressions=scene_item,
            item_features=_stack_columns(
                _compute_z_scores(np.log1p(item_impressions)), _encode_attributes(item_attributes)
            ),
            item_click_features=_stack_columns(_compute_z_scores(item_effects)),
            user_features=_stack_columns(
                exposure_scores,
                _compute_z_scores(np.log1p(user_scene.sum(axis=1))),
                _encode_attributes(log.user_table.iloc[:, 1:]),
            ),
            user_click_features=_stack_columns(
                _compute_z_scores(user_effects), category_click_scores
            ),
            category_loadings=category_loadings,
        )

    def compute_category_affinity(self, user_indices: Ints, category_indices: Ints) -> Floats:
        """Return the log of a user's exposure to a category, relative to other users' exposure."""
        affinities = self.user_features[:, :_COMPONENT_COUNT] @ self.category_loadings.T
        return np.asarray(affinities[user_indices, category_indices])


class _ClickResiduals:
    """Each impression's click minus its scene's CTR, and the variance of that difference."""

    def __init__(self, rows: ImpressionArrays, impressions_by_scene: Floats) -> None:
        clicks_by_scene = np.bincount(
            rows.scene_indices, rows.is_clicked, len(impressions_by_scene)
        )
        ctr_by_scene = (clicks_by_scene / np.maximum(impressions_by_scene, 1)).astype(np.float32)
        baseline_ctr = ctr_by_scene[rows.scene_indices]
        self._residuals = rows.is_clicked - baseline_ctr
        self._variances = baseline_ctr * (1 - baseline_ctr)

    def estimate_effects(self, group_indices: Ints, group_count: int) -> Floats:
        """Return each group's approximate click log-odds relative to its scenes, shrunk to 0."""
        residual_sums = np.bincount(group_indices, self._residuals, group_count).astype(np.float32)
        variance_sums = np.bincount(group_indices, self._variances, group_count).astype(np.float32)
        return np.asarray(residual_sums / (variance_sums + _CLICK_EFFECT_PRIOR_PRECISION))


def _count_pairs(
    row_indices: Ints, column_indices: Ints, shape: tuple[int, int]
) -> sparse.csr_array:
    ones = np.ones(len(row_indices), np.float32)
    return sparse.csr_array((ones, (row_indices, column_indices)), shape)


def _find_category_column(item_table: pd.DataFrame) -> str | None:
    """Return the first attribute column that is categorical and not constant, if there is one."""
    for column, cells in item_table.iloc[:, 1:].items():
        levels = pd.Index(cells.unique())
        if (
            1 < len(levels) <= _MAX_CATEGORY_COLUMN_CARDINALITY
            and parse_numeric_levels(str(column), levels) is None
        ):
            return str(column)
    return None


def _encode_categories(labels: pd.Series, item_impressions: Floats) -> tuple[Ints, list[str]]:
    """Return each item's category index, and the category names by descending impressions.

    Categories in excess of `_MAX_CATEGORY_COUNT` are merged into the last one.
    """
    labels = labels.replace("", "(none)")
    impressions_by_label = pd.Series(item_impressions).groupby(labels).sum()
    names = list(impressions_by_label.sort_values(ascending=False, kind="stable").index)
    if len(names) > _MAX_CATEGORY_COUNT:
        names[_MAX_CATEGORY_COUNT - 1 :] = ["(others)"]
    # The modulo maps -1, the index of a merged label, to the last category.
    return pd.Index(names).get_indexer(pd.Index(labels)) % len(names), names


def _infer_categories(
    rows: ImpressionArrays, user_scene: sparse.csr_array, item_shares: sparse.csr_array
) -> tuple[Ints, list[str]]:
    """Cluster the items that were shown to the same users more often than their scenes explain.

    This is spectral clustering of the normalized residual `user_item - user_scene @ item_shares`.
    Returns each item's category index, and the category names.
    """
    from scipy.cluster.vq import kmeans, vq

    user_count, item_count = user_scene.shape[0], item_shares.shape[1]
    user_item = _count_pairs(rows.user_indices, rows.item_indices, (user_count, item_count))
    user_scale = 1 / np.sqrt(user_item.sum(axis=1) + 1)[:, None]
    item_scale = 1 / np.sqrt(user_item.sum(axis=0) + 1)[:, None]
    basis = np.random.default_rng(0).normal(size=(item_count, _COMPONENT_COUNT)).astype(np.float32)
    # Power iteration converges to the residual's leading singular vectors.
    for _ in range(_POWER_ITERATION_COUNT):
        scaled_basis = item_scale * basis
        user_vectors = user_scale**2 * (
            user_item @ scaled_basis - user_scene @ (item_shares @ scaled_basis)
        )
        item_vectors = user_item.T @ user_vectors - item_shares.T @ (user_scene.T @ user_vectors)
        basis = np.linalg.qr(item_scale * item_vectors).Q

    embeddings = basis / np.maximum(np.linalg.norm(basis, axis=1, keepdims=True), 1e-12)
    popular_item_indices = np.argsort(item_scale[:, 0], kind="stable")[:_MAX_CLUSTERED_ITEM_COUNT]
    cluster_count = max(min(_MAX_INFERRED_CATEGORY_COUNT, len(popular_item_indices) // 10), 1)
    centroids, _ = kmeans(embeddings[popular_item_indices], cluster_count, iter=3, rng=0)
    categories = np.asarray(vq(embeddings, centroids)[0])
    return categories, [f"group {index + 1}" for index in range(categories.max() + 1)]


def _compute_exposure_components(pair_indices: Ints, expected: Floats) -> tuple[Floats, Floats]:
    """Return the principal components of log(observed / expected) impressions by user and category.

    Args:
        pair_indices: [impressions], flat indices into `expected`.
        expected: [users, categories], the impression counts that each user's scenes predict.
    """
    observed = (
        np.bincount(pair_indices, minlength=expected.size)
        .reshape(expected.shape)
        .astype(np.float32)
    )
    # A gamma-Poisson model shrinks the ratio to 1 for a user with few impressions. Its shape
    # parameter is estimated by the method of moments.
    overdispersion = ((observed - expected) ** 2 - expected).sum(dtype=float)
    prior_count = float(
        np.clip((expected**2).sum(dtype=float) / max(overdispersion, 1e-9), 0.5, 1e6)
    )
    return _compute_principal_components(
        np.log((observed + prior_count) / (expected + prior_count))
    )


def _compute_principal_components(matrix: Floats) -> tuple[Floats, Floats]:
    """Return standardized scores and loadings, such that `scores @ loadings.T` is about `matrix`.

    Both are zero-padded to `_COMPONENT_COUNT` columns. `matrix` is not centred.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T.astype(float) @ matrix / len(matrix))
    component_stds = np.sqrt(eigenvalues[::-1][:_COMPONENT_COUNT].clip(1e-6))
    eigenvectors = eigenvectors[:, ::-1][:, :_COMPONENT_COUNT]
    scores = matrix @ (eigenvectors / component_stds).astype(np.float32)
    loadings = (eigenvectors * component_stds).astype(np.float32)
    padding = [(0, 0), (0, _COMPONENT_COUNT - len(component_stds))]
    return np.pad(scores.clip(-4, 4), padding), np.pad(loadings, padding)


def _encode_attributes(table: pd.DataFrame) -> Floats:
    return encode_feature_columns(table.astype("category"), np.ones(len(table), bool))[0]


def _compute_z_scores(values: Floats) -> Floats:
    return np.asarray(((values - values.mean()) / (values.std() + 1e-6)).clip(-4, 4))


def _stack_columns(*columns: Floats) -> Floats:
    return np.column_stack(columns).astype(np.float32)
