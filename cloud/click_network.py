"""The torch module that wraps a cloud model for training, storage and scoring."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from cloud.features import CloudInputs, LabelledExamples
from cloud.models.blocks import CloudModel, Embeddings
from cloud.models.dcn import DCN, DCNv2
from cloud.models.dnn import DNN
from cloud.models.hinet import HiNet
from cloud.models.hmoe import HMoE
from cloud.models.mmoe import MMoE
from cloud.models.pepnet import PEPNet
from cloud.models.ple import PLE
from cloud.models.star import STAR
from cloud.models.swan import SwAN
from cloud.models.xdeepfm import XDeepFM
from cloud.trained_model import (
    CPU_CHUNK_ROW_COUNT,
    GPU_CHUNK_ROW_COUNT,
    ModelConfig,
    TrainedCloudModel,
)
from cloud.training_loop import LossFunction, PageLoss, limit_to_one_thread
from sim.arrays import Floats

BASELINE_MODELS: dict[str, Callable[[Embeddings], CloudModel]] = {
    model_class.__name__.lower(): model_class
    for model_class in (DNN, DCN, DCNv2, XDeepFM, MMoE, PLE, HMoE, STAR, PEPNet, HiNet)
}


class ClickNetwork(nn.Module):
    """A cloud model with a learned base logit for each task and a bias for each page position.

    The model itself predicts only the offset from these two terms.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        settings = config.cloud
        embeddings = Embeddings(config.sizes, is_scene_id_only=settings.scene_input == "id")
        self.model = (
            SwAN(embeddings, settings.swan)
            if settings.name == "swan"
            else BASELINE_MODELS[settings.name](embeddings)
        )
        self.base_logits = nn.Parameter(torch.zeros(2, 1, 1))
        self.page_loss = PageLoss(config.page_size)
        self._cross_entropy_weight = settings.swan.alpha

    @classmethod
    def load(cls, trained: TrainedCloudModel) -> ClickNetwork:
        """Return the network of `trained`, in evaluation mode on its accelerator."""
        # The initial weights are overwritten, so they must not advance the global generator.
        with torch.random.fork_rng(devices=[]):
            network = cls(trained.config)
        network.load_state_dict(safetensors.torch.load(trained.weights))
        return network.to(trained.config.accelerator).eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the click logits [B, C], followed by the expert selection if the model has one."""
        logits, _, expert_selection = self.model(CloudInputs(*inputs))
        scores = logits[0] + self.base_logits[0]
        return (scores,) if expert_selection is None else (scores, expert_selection)

    def build_loss_function(self, examples: LabelledExamples) -> LossFunction:
        """Return the training loss on `examples`, which are copied to the network's device once."""
        inputs = CloudInputs(*map(self._to_tensor, examples.inputs))
        labels = self._to_tensor(examples.labels).float()
        impression_mask = self._to_tensor(examples.impression_mask).float()

        def compute_loss(row_indices: Tensor) -> Tensor:
            logits, penalty, _ = self.model(inputs.select_rows(row_indices))
            task_count = min(len(logits), len(labels))
            logits = logits[:task_count] + self.base_logits[:task_count]
            cross_entropy = self.page_loss(
                logits, labels[:task_count, row_indices], impression_mask[row_indices]
            )
            # Eq. 13 and 15 of the SwAN paper.
            return torch.add(self._cross_entropy_weight * cross_entropy, penalty)

        return compute_loss

    def score(self, batches: Iterable[CloudInputs[np.ndarray]]) -> Floats:
        """Return the click logits of all `batches`, concatenated along the request axis."""
        chunk_row_count = GPU_CHUNK_ROW_COUNT if self.base_logits.is_cuda else CPU_CHUNK_ROW_COUNT
        scores = []
        with limit_to_one_thread(), torch.inference_mode():
            for inputs in batches:
                chunk_size = math.ceil(chunk_row_count / inputs.item.shape[1])
                for start in range(0, len(inputs.item), chunk_size):
                    chunk = inputs.select_rows(slice(start, start + chunk_size))
                    scores.append(self(*map(self._to_tensor, chunk))[0])
            return torch.cat(scores).cpu().numpy()

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.base_logits.device, non_blocking=True)
