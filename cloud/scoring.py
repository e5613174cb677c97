"""Scoring with a trained cloud model. On a CPU, this module does not import torch."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from cloud.features import CloudInputs, encode_request
from cloud.runtime import OnnxModel
from cloud.scene_graph import SceneFeatureStore
from cloud.trained_model import CPU_CHUNK_ROW_COUNT, GPU_CHUNK_ROW_COUNT, TrainedCloudModel
from sim.arrays import Floats, Ints
from sim.observations import Catalog, Request
from sim.protocols import Ranker

Scorer = Callable[[Iterable[CloudInputs[np.ndarray]]], Floats]
"""A function that returns the concatenated click logits of some batches.

It consumes the batches lazily, which bounds memory and lets encoding overlap with GPU work.
"""


def create_scorer(trained: TrainedCloudModel) -> Scorer:
    """Return a scorer for the accelerator on which the model was trained.

    A GPU runs the torch module, with the embedding tables in GPU memory. A CPU runs the ONNX
    export, which is faster there.
    """
    if trained.config.accelerator == "cuda":
        from cloud.click_network import ClickNetwork

        return ClickNetwork.load(trained).score
    return create_onnx_scorer(trained.onnx)


def create_onnx_scorer(onnx: bytes) -> Scorer:
    """Return a scorer that runs the serialized model `onnx` on the CPU."""
    model = OnnxModel(onnx)

    def score_batch(inputs: CloudInputs[np.ndarray]) -> Floats:
        chunk_size = math.ceil(CPU_CHUNK_ROW_COUNT / inputs.item.shape[1])
        return model.run(inputs._asdict(), chunk_size)

    return lambda batches: np.concatenate([score_batch(inputs) for inputs in batches])


class LearnedRanker(Ranker):
    """A ranker whose scores are a trained model's log-odds of a click at an average position."""

    def __init__(self, trained: TrainedCloudModel, catalog: Catalog) -> None:
        self._scorer = create_scorer(trained)
        self._catalog = catalog
        self.scene_store = SceneFeatureStore(
            trained.scene_graph, catalog, trained.config.cloud.swan
        )

    def open_scene(self, scene: int, items: Ints) -> None:
        self.scene_store.add_scene(scene, items)

    def score(self, request: Request) -> Floats:
        batch_size = math.ceil(GPU_CHUNK_ROW_COUNT / request.candidates.shape[1])
        batches = (
            request[start : start + batch_size] for start in range(0, len(request), batch_size)
        )
        return self._scorer(
            encode_request(batch, self._catalog, self.scene_store.features) for batch in batches
        )
