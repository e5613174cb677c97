"""On-device inference of a controller, from an int8 model and a threshold. It needs no torch."""

from dataclasses import dataclass

import numpy as np

from cloud.runtime import OnnxModel
from controller.features import ControllerEncoder
from sim.arrays import Floats
from sim.protocols import Choice, Mechanism, Moment, Policy

_CHUNK_SIZE = 1_024


@dataclass(frozen=True)
class TrainedController:
    """A controller as it is deployed to devices."""

    int8: bytes  # The serialized ONNX model.
    threshold: float  # The price that devices use when no gateway supplies one.


def compute_refresh_advantage(scores: Floats) -> Floats:
    """Return the re-fresh score minus the better of the other two, from `scores` [B, 3].

    In the paper's symbols, this is τ₂ − max(τ₀, τ₁).
    """
    return scores[:, 2] - np.maximum(scores[:, 0], scores[:, 1])


def choose_mechanisms(scores: Floats, price: float | Floats = 0.0) -> Choice:
    """Choose a re-fresh where its advantage exceeds `price`, else the better local mechanism."""
    fallback_action = scores[:, : Mechanism.REFRESH].argmax(axis=1)
    should_refresh = compute_refresh_advantage(scores) > price
    return Choice(np.where(should_refresh, Mechanism.REFRESH, fallback_action), fallback_action)


class OnDeviceController(Policy):
    """A policy with a fixed `price`: the meta controller, or the paced policy without pacing."""

    def __init__(self, onnx: bytes, encoder: ControllerEncoder, price: float = 0.0) -> None:
        self._model = OnnxModel(onnx)
        self._encoder = encoder
        self._price = price

    def score_mechanisms(self, decision_context: Moment) -> Floats:
        """Return the model's score for each mechanism, with shape [B, 3]."""
        inputs = self._encoder(decision_context.phone, decision_context.device_scores)
        return self._model.run(vars(inputs), _CHUNK_SIZE)

    def decide(self, decision_context: Moment) -> Choice:
        return choose_mechanisms(self.score_mechanisms(decision_context), self._price)
