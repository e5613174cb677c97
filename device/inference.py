"""Inference with the same ONNX re-ranker that a device runs. It needs no torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cloud.runtime import OnnxModel
from device.features import encode_reranker_inputs
from sim.arrays import NO_ITEM, Floats
from sim.observations import Phone
from sim.protocols import Reranker

_CHUNK_SIZE = 64


@dataclass(frozen=True)
class TrainedDeviceModel:
    """A trained re-ranker as serialized ONNX models in two precisions, with its item vectors."""

    int8: bytes
    fp32: bytes
    item_vectors: Floats  # [items + 1, vector size], stored in the cloud

    def get_onnx(self, precision: Literal["int8", "fp32"]) -> bytes:
        return self.int8 if precision == "int8" else self.fp32


class DeviceReranker(Reranker):
    """A re-ranker whose scores are an ONNX model's log-odds of a click at an average position."""

    def __init__(self, onnx: bytes, item_vectors: Floats) -> None:
        self._model = OnnxModel(onnx)
        self._item_vectors = item_vectors

    def score(self, phone: Phone) -> Floats:
        scores = np.zeros(phone.cache.shape, np.float32)
        # Slots that are empty in every cache are not scored.
        slot_count = int(np.count_nonzero(phone.cache.max(axis=0, initial=NO_ITEM) != NO_ITEM))
        if slot_count:
            inputs = encode_reranker_inputs(phone, self._item_vectors, slot_count)
            scores[:, :slot_count] = self._model.run(inputs._asdict(), _CHUNK_SIZE)
        return scores
