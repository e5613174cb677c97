"""A test that SwAN's Scene Relation Graph improves cold-start AUC on data that requires it.

In this data, the user preferences in a scene can be inferred only from scenes of the same family.
"""

import numpy as np
import pytest

from cloud.features import build_page_examples
from cloud.scene_graph import SceneFeatureStore
from cloud.training import TrainingDataset, train_network
from cygnet.stats.prediction import compute_auc
from scenarios.models import RankerSettings
from sim.observations import Catalog, Log

FAMILY_COUNT = 80
SCENES_PER_FAMILY = 6
ATTRIBUTE_COUNT = 6
POOL_SIZE = 300
PAGE_SIZE = 6


def generate_scene_families(rng):
    """Return a catalog, and the preference vector of each scene.

    Each family has independent random vectors for its item pools and its user preferences, so
    that no smooth function maps one to the other.
    """
    attributes = rng.normal(size=(3_000, ATTRIBUTE_COUNT)).astype(np.float32)
    family_vectors = rng.normal(size=(2, FAMILY_COUNT, ATTRIBUTE_COUNT))
    pool_vectors, preferences = np.tile(family_vectors, (1, SCENES_PER_FAMILY, 1))
    noise = rng.gumbel(size=(len(pool_vectors), len(attributes)))
    pool_scores = 0.5 * pool_vectors @ attributes.T + noise
    pools = np.argsort(-pool_scores)[:, :POOL_SIZE]
    return Catalog(1, np.zeros(len(attributes), int), attributes, pools), preferences


def generate_log(rng, catalog, preferences, scene_ids, session_count):
    """Return a log of single-page sessions in scenes that are sampled from `scene_ids`."""
    scene = rng.choice(scene_ids, session_count)
    pool_indices = rng.integers(POOL_SIZE, size=(session_count, PAGE_SIZE))
    items = catalog.pool[scene[:, None], pool_indices].astype(np.int32)
    pool_means = catalog.attributes[catalog.pool].mean(axis=1)
    centred_attributes = catalog.attributes[items] - pool_means[scene, None]
    log_odds = 0.6 * np.einsum("bct,bt->bc", centred_attributes, preferences[scene]) - 1
    clicked = rng.logistic(size=items.shape) < log_odds
    zeros = np.zeros((session_count, 1), np.float32)
    ids = np.arange(session_count)
    dwell_s = clicked.astype(np.float32)
    return Log(ids, ids, zeros, scene, zeros, zeros, zeros, items, clicked, clicked, dwell_s)


@pytest.mark.slow
def test_srg_ablation_lowers_cold_start_auc():
    rng = np.random.default_rng(0)
    catalog, preferences = generate_scene_families(rng)
    scene_count = len(preferences)
    warm_scenes, cold_scenes = np.split(np.arange(scene_count), [scene_count - FAMILY_COUNT])
    training_log = generate_log(rng, catalog, preferences, warm_scenes, 30_000)
    test_log = generate_log(rng, catalog, preferences, cold_scenes, 4_000)

    def compute_cold_auc(ablations):
        settings = RankerSettings(name="swan", swan={"without": ablations, "cc_threshold": 0})
        dataset = TrainingDataset.from_log(catalog, training_log, settings)
        config = dataset.build_model_config(settings, "cpu")
        network = train_network(config, dataset, epoch_count=2, seed=0)
        scene_store = SceneFeatureStore(dataset.scene_graph, catalog, settings.swan)
        for scene in cold_scenes:
            scene_store.add_scene(scene, catalog.pool[scene])
        scores = network.score(
            [build_page_examples(test_log, catalog, scene_store.features).inputs]
        )
        groups = test_log.scene.repeat(PAGE_SIZE)
        return compute_auc(scores.ravel(), test_log.clicked.ravel(), groups).value

    full_auc = compute_cold_auc([])
    ablated_auc = compute_cold_auc(["srg"])
    print(f"Cold AUC within scene: {full_auc:.3f} with the graph, and {ablated_auc:.3f} without")
    assert full_auc > ablated_auc + 0.03
