"""SwAN's Scene Relation Graph (section 3.1 of its paper), and the scene features of all models."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenarios.models import SwanSettings
from sim.arrays import NO_ITEM, Bools, Floats, Ints
from sim.observations import Catalog, Log
from sim.randomness import KeyedRng

BIN_COUNT = 4
CLUSTER_COUNT = 6
UNKNOWN_SCENE = 0
_STATISTIC_FUNCTIONS = (np.mean, np.var, np.min, np.max)


class SceneFeatures(NamedTuple):
    """The features of some scenes. The field names match those of `CloudInputs`."""

    scene: Ints  # [scenes], the row in the model's tables, or UNKNOWN_SCENE if not trained on
    scene_attributes: Floats  # [scenes, statistics × item attributes], standardized
    scene_bins: Ints  # [scenes, statistics × key features]
    neighbours: Ints  # [scenes, neighbours], table rows of training scenes, nearest first
    cluster: Ints  # [scenes], which the static multi-scene models use in place of the scene id


@dataclass(frozen=True)
class SceneGraph:
    """A similarity graph that is fitted to the training scenes.

    Any other scene is linked to the graph using only the statistics of its item pool.
    """

    training_scene_ids: Ints  # [training scenes], most impressions first; index i has row i + 1
    mean: Floats  # [statistics]
    scale: Floats  # [statistics]
    key_column_indices: Ints  # [binned statistics]
    bin_edges: Floats  # [BIN_COUNT - 1, binned statistics]
    training_scene_bins: Ints  # [training scenes, binned statistics]
    cluster_centres: Floats  # [at most CLUSTER_COUNT, statistics]

    @classmethod
    def fit(
        cls, statistics: Floats, impression_counts: Floats | Ints, key_column_mask: Bools
    ) -> SceneGraph:
        """Fit the graph to the scenes that have impressions.

        Args:
            statistics: The pool statistics [scenes, statistics], indexed by scene id.
            impression_counts: The number of impressions, indexed by scene id.
            key_column_mask: A mask of the statistics that determine the edge weights.
        """
        from scipy.cluster.vq import kmeans

        scene_ids = np.argsort(-impression_counts, kind="stable")[
            : np.count_nonzero(impression_counts)
        ]
        statistics = statistics[scene_ids]
        key_column_indices = np.flatnonzero(key_column_mask)
        key_statistics = statistics[:, key_column_indices]
        bin_edges = np.quantile(key_statistics, np.arange(1, BIN_COUNT) / BIN_COUNT, axis=0)
        mean = statistics.mean(axis=0)
        std = statistics.std(axis=0)
        scale = np.where(std > 1e-6, std, 1)
        cluster_count = min(CLUSTER_COUNT, len(scene_ids))
        cluster_centres, _ = kmeans((statistics - mean) / scale, cluster_count, rng=0)
        bins = _assign_bins(key_statistics, bin_edges)
        return cls(scene_ids, mean, scale, key_column_indices, bin_edges, bins, cluster_centres)

    @classmethod
    def from_log(cls, catalog: Catalog, log: Log, settings: SwanSettings) -> SceneGraph:
        """Fit the graph to the scenes of `log`, on the attributes that correlate with clicks."""
        impression_mask = log.items != NO_ITEM
        attributes = catalog.attributes[log.items[impression_mask]]
        key_feature_mask = select_key_features(
            attributes, log.clicked[impression_mask], settings.cc_threshold
        )
        impression_counts = np.bincount(log.scene, impression_mask.sum(axis=1))
        statistics = _compute_scene_statistics(catalog, range(len(impression_counts)))
        key_column_mask = np.tile(key_feature_mask, len(_STATISTIC_FUNCTIONS))
        return cls.fit(statistics, impression_counts, key_column_mask)

    def compute_features(
        self, scene_ids: Ints, statistics: Floats, settings: SwanSettings
    ) -> SceneFeatures:
        """Return the features of the given scenes, from one row of pool `statistics` for each."""
        bins = _assign_bins(statistics[:, self.key_column_indices], self.bin_edges)
        is_same_scene = scene_ids[:, None] == self.training_scene_ids
        if "srg" in settings.without:
            rng = KeyedRng.from_seed(0, "neighbours", scene_ids[:, None], self.training_scene_ids)
            edge_weights = rng.sample_integers(1 << 30)
        else:
            edge_weights = self.compute_edge_weights(bins)
        # A scene is never its own neighbour, so that training resembles a cold start.
        edge_weights = np.where(is_same_scene, -1, edge_weights)
        attributes = (statistics - self.mean) / self.scale
        cluster_distances = np.linalg.norm(attributes[:, None] - self.cluster_centres, axis=2)
        is_training_scene = is_same_scene.any(axis=1)
        return SceneFeatures(
            scene=np.where(is_training_scene, is_same_scene.argmax(axis=1) + 1, UNKNOWN_SCENE),
            scene_attributes=attributes.clip(-4, 4).astype(np.float32),
            scene_bins=bins,
            neighbours=_select_neighbours(edge_weights, settings.neighbours),
            cluster=cluster_distances.argmin(axis=1),
        )

    def compute_edge_weights(self, bins: Ints) -> Ints:
        """Return how many `bins` equal each training scene's, as [scenes, training scenes]."""
        return np.array([(row == self.training_scene_bins).sum(axis=1) for row in bins])


class SceneFeatureStore:
    """Scene features, indexed by scene id.

    The training scenes are present from the start. Any other scene is added as it goes online.
    """

    def __init__(self, graph: SceneGraph, catalog: Catalog, settings: SwanSettings) -> None:
        self._graph = graph
        self._item_attributes = catalog.attributes
        self._settings = settings
        scene_ids = graph.training_scene_ids
        statistics = _compute_scene_statistics(catalog, scene_ids)
        training_features = graph.compute_features(scene_ids, statistics, settings)
        self.features = SceneFeatures._make(
            np.zeros((len(catalog.pool), *column.shape[1:]), column.dtype)
            for column in training_features
        )
        self._store_features(scene_ids, training_features)

    def add_scene(self, scene: int, items: Ints) -> None:
        """Compute and store the features of `scene`, whose item pool is `items`."""
        scene_ids = np.array([scene])
        statistics = compute_pool_statistics(self._item_attributes[items[None]])
        features = self._graph.compute_features(scene_ids, statistics, self._settings)
        self._store_features(scene_ids, features)

    def _store_features(self, scene_ids: Ints, features: SceneFeatures) -> None:
        for column, values in zip(self.features, features, strict=True):
            column[scene_ids] = values


def select_key_features(attributes: Floats, clicked: np.ndarray, threshold: float) -> Bools:
    """Return a mask of the attributes whose absolute Pearson correlation with clicks is high.

    The correlation must be at least `threshold`. The most correlated attribute is always selected.
    """
    centred_attributes = attributes - attributes.mean(axis=0)
    centred_clicks = clicked - clicked.mean()
    norms = np.linalg.norm(centred_attributes, axis=0) * np.linalg.norm(centred_clicks)
    correlations = np.abs(centred_clicks @ centred_attributes) / np.maximum(norms, 1e-12)
    return np.asarray(correlations >= min(threshold, correlations.max()))


def compute_pool_statistics(pool_attributes: Floats) -> Floats:
    """Return the mean, variance, minimum and maximum of each attribute over an item pool.

    The input has shape [..., items, attributes], and the output [..., statistics × attributes].
    """
    values = pool_attributes.astype(np.float64)
    return np.concatenate([function(values, axis=-2) for function in _STATISTIC_FUNCTIONS], axis=-1)


def _compute_scene_statistics(catalog: Catalog, scene_ids: Iterable[int]) -> Floats:
    return np.array(
        [compute_pool_statistics(catalog.attributes[catalog.stock(scene)]) for scene in scene_ids]
    )


def _assign_bins(values: Floats, bin_edges: Floats) -> Ints:
    return np.asarray((values[:, None] > bin_edges).sum(axis=1))


def _select_neighbours(edge_weights: Ints, neighbour_count: int) -> Ints:
    """Return the table rows of the `neighbour_count` training scenes with the largest weights.

    A negative weight excludes a scene. If too few remain, the result is padded with UNKNOWN_SCENE.
    """
    edge_weights = np.pad(edge_weights, [(0, 0), (0, neighbour_count)], constant_values=-1)
    nearest_indices = np.argsort(-edge_weights, axis=1, kind="stable")[:, :neighbour_count]
    is_valid = np.take_along_axis(edge_weights, nearest_indices, axis=1) >= 0
    return np.where(is_valid, nearest_indices + 1, UNKNOWN_SCENE)
