"""STAR, the Star Topology Adaptive Recommender (Sheng et al., 2021).

A domain in the paper is a scene cluster here. `domain` arguments are one-hot, [B, CLUSTER_COUNT].
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from cloud.features import CloudInputs
from cloud.models.blocks import (
    DEEP_WIDTHS,
    ID_EMBEDDING_SIZE,
    CloudModel,
    Embeddings,
    Prediction,
    build_mlp,
    encode_cluster_one_hot,
)
from cloud.scene_graph import CLUSTER_COUNT

_MOMENTUM = 0.05
_VARIANCE_EPSILON = 1e-2  # It is large because id embeddings start with almost no variance.


class PartitionedNorm(nn.Module):
    """Batch normalization with separate moments, and an extra scale and shift, for each domain.

    A batch mixes domains and may contain few rows of one, so training also normalizes by the
    moving moments, and not by those of the batch.
    """

    moments: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        shape = (CLUSTER_COUNT, feature_count)
        self.register_buffer("moments", torch.stack([torch.zeros(shape), torch.ones(shape)]))
        self.scale = nn.Parameter(torch.ones(feature_count))
        self.shift = nn.Parameter(torch.zeros(feature_count))
        self.domain_affine = nn.Parameter(torch.zeros(2, *shape))

    def forward(self, features: Tensor, domain: Tensor) -> Tensor:
        if self.training:
            self._update_moments(features, domain)
        mean, mean_square = (domain @ self.moments.clone())[:, :, None]
        domain_scale, domain_shift = (domain @ self.domain_affine)[:, :, None]
        centred = features - mean
        variance = (mean_square - mean.square()).relu()
        normalized = centred * (variance + _VARIANCE_EPSILON).rsqrt()
        return torch.addcmul(self.shift + domain_shift, normalized, self.scale * (1 + domain_scale))

    @torch.no_grad()
    def _update_moments(self, features: Tensor, domain: Tensor) -> None:
        row_counts = domain.sum(dim=0)[:, None]
        request_moments = torch.stack([features, features.square()]).mean(dim=2)
        batch_moments = domain.T @ request_moments / row_counts.clamp(min=1)
        momentum = _MOMENTUM * row_counts / row_counts.max()
        self.moments.lerp_(batch_moments, momentum.expand_as(batch_moments))


class StarLinear(nn.Module):
    """A linear layer with W = W_shared ⊙ W_domain and b = b_shared + b_domain.

    `weight` stores W_domain − 1, so W_domain starts at 1.
    """

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.shared = nn.Linear(input_size, output_size)
        self.weight = nn.Parameter(torch.zeros(CLUSTER_COUNT, input_size, output_size))
        self.bias = nn.Parameter(torch.zeros(CLUSTER_COUNT, output_size))

    def forward(self, features: Tensor, domain: Tensor) -> Tensor:
        domain_weights = torch.addcmul(self.shared.weight.T, self.shared.weight.T, self.weight)
        request_weights = (domain @ domain_weights.flatten(1)).view(-1, *domain_weights.shape[1:])
        request_biases = self.shared.bias + domain @ self.bias
        return torch.baddbmm(request_biases[:, None], features, request_weights)


class STAR(CloudModel):
    """An MLP whose shared weights are multiplied by each domain's, plus an auxiliary network."""

    def __init__(self, embeddings: Embeddings) -> None:
        super().__init__(embeddings)
        feature_count = sum(embeddings.factored_sizes)
        self.norm = PartitionedNorm(feature_count)
        self.layers = nn.ModuleList(
            StarLinear(*layer_sizes) for layer_sizes in pairwise((feature_count, *DEEP_WIDTHS, 1))
        )
        self.domain_embedding = nn.Linear(CLUSTER_COUNT, ID_EMBEDDING_SIZE, bias=False)
        self.auxiliary = build_mlp(feature_count + ID_EMBEDDING_SIZE, 32, 1)

    def forward(self, inputs: CloudInputs[Tensor]) -> Prediction:
        features = self.embeddings(inputs).concatenated_features
        domain = encode_cluster_one_hot(inputs)
        hidden = self.norm(features, domain)
        for layer_index, layer in enumerate(self.layers):
            hidden = layer(hidden.relu() if layer_index > 0 else hidden, domain)
        domain_embedding = self.domain_embedding(domain)[:, None].expand(-1, features.shape[1], -1)
        logits = hidden + self.auxiliary(torch.cat([features, domain_embedding], dim=2))
        return Prediction(logits.view(1, *inputs.item.shape))
