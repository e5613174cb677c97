"""Tables of each scene's neighbours (SwAN paper, Fig. 3) and selected experts (Fig. 6)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cloud.features import encode_request
from cloud.runtime import OnnxModel
from cloud.scene_graph import UNKNOWN_SCENE, SceneFeatures, SceneFeatureStore
from cloud.trained_model import TrainedCloudModel
from cygnet.pipeline.arms import ArmModels
from sim.arrays import Ints
from sim.clock import Period
from sim.observations import History, Request
from sim.world import World

_SAMPLE_USER_COUNT = 50


def build_swan_tables(
    world: World, models_by_arm: Mapping[str, ArmModels]
) -> dict[str, pd.DataFrame]:
    """Return the tables "neighbours" and "experts" for the scenes of the test.

    They describe the first arm whose SwAN model has both the scene graph (`srg`) and the expert
    selector (`aem`). Without such an arm, they are empty.
    """
    period = Period.create_experiment(world.scenario)
    scenes = np.flatnonzero(world.calendar.is_online_during(period))
    for name, arm in world.scenario.arms.items():
        model = models_by_arm[name].cloud
        has_both_modules = arm.cloud == "swan" and {"srg", "aem"}.isdisjoint(arm.swan.without)
        if has_both_modules and isinstance(model, TrainedCloudModel) and scenes.size:
            feature_store = SceneFeatureStore(model.scene_graph, world.catalog, arm.swan)
            for scene in scenes:
                feature_store.add_scene(int(scene), world.catalog.stock(int(scene)))
            return {
                "neighbours": _build_neighbour_table(world, model, feature_store.features, scenes),
                "experts": _build_expert_table(world, model, feature_store.features, scenes),
            }
    return dict.fromkeys(("neighbours", "experts"), pd.DataFrame(columns=["scene"]))


def _build_neighbour_table(
    world: World, model: TrainedCloudModel, features: SceneFeatures, scenes: Ints
) -> pd.DataFrame:
    """Return one row for each edge from one of `scenes` to a training scene."""
    graph = model.scene_graph
    scene_names = world.calendar.name
    neighbours = features.neighbours[scenes]
    row_indices, ranks = np.nonzero(neighbours != UNKNOWN_SCENE)
    training_scene_indices = neighbours[row_indices, ranks] - 1  # Training scene i has row i + 1.
    edge_weights = graph.compute_edge_weights(features.scene_bins[scenes])
    return pd.DataFrame(
        {
            "scene": scene_names[scenes[row_indices]],
            "neighbour": scene_names[graph.training_scene_ids[training_scene_indices]],
            "equal_features": edge_weights[row_indices, training_scene_indices],
            "features": len(graph.key_column_indices),
        }
    )


def _build_expert_table(
    world: World, model: TrainedCloudModel, features: SceneFeatures, scenes: Ints
) -> pd.DataFrame:
    """Return how often each scene selects each expert, at the start of a session.

    The same `_SAMPLE_USER_COUNT` users are scored in every scene.
    """
    user_ids = np.tile(np.arange(_SAMPLE_USER_COUNT), len(scenes))
    placeholder_candidates = np.zeros((len(user_ids), 1), np.int32)
    no_items = placeholder_candidates[:, :0]
    request = Request(
        user=user_ids,
        session=user_ids,
        profile=world.create_population(user_ids).profile,
        scene=scenes.repeat(_SAMPLE_USER_COUNT),
        time_s=np.zeros(len(user_ids)),
        history=History(no_items, no_items.astype(bool), no_items.astype(np.float32)),
        candidates=placeholder_candidates,
    )
    inputs = encode_request(request, world.catalog, features)._asdict()
    selections = OnnxModel(model.onnx).run(inputs, chunk_size=1_024, output_index=1)
    selection_rates = selections.reshape(len(scenes), _SAMPLE_USER_COUNT, -1).mean(axis=1)
    row_indices, expert_indices = np.indices(selection_rates.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "scene": world.calendar.name[scenes[row_indices]],
            "expert": expert_indices + 1,
            "open": selection_rates.ravel(),
        }
    )
