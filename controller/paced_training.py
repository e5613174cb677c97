"""Training of the paced policy's network. One model serves every budget ε."""

import torch
from torch import Tensor

from cloud.runtime import FileCache
from cloud.training_loop import fit_model, make_deterministic
from controller.export import export_controller
from controller.networks import ControllerNetwork, convert_to_tensors
from controller.paced import PRICE_WINDOW_SIZE, TrainedPacedController
from controller.shadow import ShadowScoredDecisions
from sim.protocols import Mechanism

_EPOCH_COUNT = 6
_BATCH_SIZE = 1_024
_LEARNING_RATE = 0.014


def train_paced_controller(
    scored_decisions: ShadowScoredDecisions, seed: int, file_cache: FileCache | None = None
) -> TrainedPacedController:
    """Train a regression of the shadow-scored value of a re-fresh.

    The model's scores are in clicks, relative to device re-ranking. The cloud's order is assumed
    to be worse than re-ranking, and has the constant score −1.
    """
    inputs = scored_decisions.decisions.inputs
    clicks, state = convert_to_tensors(inputs)
    target_scale = float(scored_decisions.refresh_value.std()) or 1.0
    targets = torch.from_numpy(scored_decisions.refresh_value) / target_scale
    with make_deterministic(seed):
        network = ControllerNetwork()

        def predict_values(row_indices: Tensor) -> Tensor:
            scores: Tensor = network(clicks[row_indices], state[row_indices])
            return scores[:, Mechanism.REFRESH]

        def compute_loss(row_indices: Tensor) -> Tensor:
            return torch.nn.functional.mse_loss(predict_values(row_indices), targets[row_indices])

        fit_model(
            network,
            compute_loss,
            len(targets),
            _EPOCH_COUNT,
            _BATCH_SIZE,
            _LEARNING_RATE,
            weight_decay=0.01,
        )
        with torch.no_grad():
            network.weight.mul_(target_scale)
            network.bias.mul_(target_scale)
            network.bias[Mechanism.CLOUD] = -1
            sample_indices = torch.randint(len(targets), (PRICE_WINDOW_SIZE,))
            typical_values = predict_values(sample_indices).numpy()
        return TrainedPacedController(
            int8=export_controller(network, inputs, file_cache),
            threshold=0.0,
            typical_values=typical_values,
            decisions_per_session=scored_decisions.decisions_per_session,
            latency_penalty_per_s=scored_decisions.latency_penalty_per_s,
        )
