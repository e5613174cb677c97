"""The Deep & Cross Networks DCN (Wang et al., 2017) and DCN-v2 (Wang et al., 2021)."""

import torch
from torch import Tensor, nn

from cloud.features import CloudInputs
from cloud.models.blocks import DEEP_WIDTHS, CloudModel, DeepNetwork, Embeddings, Prediction

_CROSS_LAYER_COUNT = 3


class VectorCross(nn.Module):
    """DCN's cross layer, x₀ (x · w) + b + x, where x₀ is `features` and x is `hidden`."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.weight = nn.Linear(feature_count, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(feature_count))

    def forward(self, features: Tensor, hidden: Tensor) -> Tensor:
        return torch.addcmul(hidden + self.bias, features, self.weight(hidden))


class MatrixCross(nn.Module):
    """DCN-v2's cross layer, x₀ ⊙ (W x + b) + x, where x₀ is `features` and x is `hidden`."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_count, feature_count)

    def forward(self, features: Tensor, hidden: Tensor) -> Tensor:
        return torch.addcmul(hidden, features, self.linear(hidden))


class DCN(CloudModel):
    """A stack of cross layers in parallel with an MLP."""

    cross_layer_class: type[VectorCross | MatrixCross] = VectorCross

    def __init__(self, embeddings: Embeddings) -> None:
        super().__init__(embeddings)
        feature_count = sum(embeddings.factored_sizes)
        self.cross_layers = nn.ModuleList(
            self.cross_layer_class(feature_count) for _ in range(_CROSS_LAYER_COUNT)
        )
        self.deep = DeepNetwork(*embeddings.factored_sizes)
        self.output_layer = nn.Linear(feature_count + DEEP_WIDTHS[-1], 1)

    def forward(self, inputs: CloudInputs[Tensor]) -> Prediction:
        embedded = self.embeddings(inputs)
        features = embedded.concatenated_features.flatten(0, 1)
        hidden = features
        for layer in self.cross_layers:
            hidden = layer(features, hidden)
        combined = torch.cat([hidden, self.deep(*embedded.factored_features).T], dim=1)
        return Prediction(self.output_layer(combined).view(1, *inputs.item.shape))


class DCNv2(DCN):
    """DCN with matrix cross layers, in the parallel structure of the DCN-v2 paper."""

    cross_layer_class = MatrixCross
