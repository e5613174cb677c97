"""Tests of the scene graph: key features, neighbours and clusters."""

import numpy as np

from cloud.scene_graph import (
    UNKNOWN_SCENE,
    SceneGraph,
    compute_pool_statistics,
    select_key_features,
)
from scenarios.models import SwanSettings

DEFAULT_SETTINGS = SwanSettings()


def build_graph_and_features(world, log, settings=DEFAULT_SETTINGS):
    """Return a graph that is fitted to `log`, and its features for all scenes of `world`."""
    graph = SceneGraph.from_log(world.catalog, log, settings)
    statistics = compute_pool_statistics(world.catalog.attributes[world.catalog.pool])
    return graph, graph.compute_features(np.arange(len(statistics)), statistics, settings)


def test_key_features_are_selected_by_absolute_correlation_with_clicks():
    rng = np.random.default_rng(0)
    attributes = rng.normal(size=(20_000, 4))
    clicked = attributes @ [0.3, 0, -0.3, 0.01] + rng.normal(size=20_000) > 1
    assert select_key_features(attributes, clicked, 0.05).tolist() == [True, False, True, False]
    assert select_key_features(attributes, clicked, 0.99).sum() == 1


def test_neighbours_are_the_other_training_scenes_with_the_most_equal_bins(world, log):
    graph, features = build_graph_and_features(world, log)
    scene_ids = np.arange(len(world.calendar))
    for scene in scene_ids:
        equal_bin_counts = {
            other_scene: np.sum(features.scene_bins[other_scene] == features.scene_bins[scene])
            for other_scene in graph.training_scene_ids
            if other_scene != scene
        }
        actual = [
            equal_bin_counts[graph.training_scene_ids[row - 1]]
            for row in features.neighbours[scene]
        ]
        assert actual == sorted(equal_bin_counts.values(), reverse=True)[:5]
    assert np.array_equal(features.scene == UNKNOWN_SCENE, ~np.isin(scene_ids, log.scene))


def test_single_training_scene_has_no_neighbours(world, log):
    graph, features = build_graph_and_features(world, log[log.scene == log.scene[0]])
    assert np.all(features.neighbours[graph.training_scene_ids] == UNKNOWN_SCENE)
    assert np.isfinite(features.scene_attributes).all()


def test_srg_ablation_gives_neighbours_of_average_similarity(world, log):
    def compute_relative_similarity(settings):
        graph, features = build_graph_and_features(world, log, settings)
        weights = graph.compute_edge_weights(features.scene_bins)
        return np.take_along_axis(weights, features.neighbours - 1, axis=1).mean() / weights.mean()

    assert compute_relative_similarity(SwanSettings(without="srg")) < 1.1
    assert compute_relative_similarity(DEFAULT_SETTINGS) > 1.3


def test_unseen_scene_is_assigned_to_the_cluster_of_similar_scenes():
    rng = np.random.default_rng(0)
    # There are six groups of five similar scenes. The first of each group has no impressions.
    statistics = rng.normal(size=(6, 4)).repeat(5, axis=0) + rng.normal(0, 0.01, (30, 4))
    graph = SceneGraph.fit(statistics, np.arange(30) % 5, np.ones(4, bool))
    features = graph.compute_features(np.arange(30), statistics, DEFAULT_SETTINGS)
    clusters = features.cluster.reshape(6, 5)
    assert (clusters == clusters[:, 1:2]).all()
    assert len(np.unique(clusters)) >= 5
