"""xDeepFM, the eXtreme Deep Factorization Machine (Lian et al., 2018)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from cloud.features import CloudInputs
from cloud.models.blocks import (
    DEEP_WIDTHS,
    ID_EMBEDDING_SIZE,
    CloudModel,
    DeepNetwork,
    Embeddings,
    FactoredLinear,
    Prediction,
    StackedLinear,
)

_FEATURE_MAP_COUNTS = (8, 8)
_DENSE_FIELD_COUNT = 2


class XDeepFM(CloudModel):
    """The sum of a linear model, a Compressed Interaction Network (CIN) and an MLP.

    The CIN needs fields of equal size, so embeddings are split into fields of
    `ID_EMBEDDING_SIZE`, and dense features are projected to that size.
    """

    def __init__(self, embeddings: Embeddings) -> None:
        super().__init__(embeddings)
        request_size, candidate_size = embeddings.factored_sizes
        self._dense_offset = request_size + 2 * ID_EMBEDDING_SIZE
        field_count = self._dense_offset // ID_EMBEDDING_SIZE + _DENSE_FIELD_COUNT
        self.dense_projection = nn.Linear(
            candidate_size - 2 * ID_EMBEDDING_SIZE, _DENSE_FIELD_COUNT * ID_EMBEDDING_SIZE
        )
        self.cin_layers = nn.ModuleList(
            nn.Linear(field_count * input_map_count, output_map_count, bias=False)
            for input_map_count, output_map_count in pairwise((field_count, *_FEATURE_MAP_COUNTS))
        )
        self.linear = FactoredLinear(request_size, candidate_size, 1)
        self.deep = DeepNetwork(request_size, candidate_size)
        self.output_layer = StackedLinear(1, sum(_FEATURE_MAP_COUNTS) + DEEP_WIDTHS[-1], 1)

    def forward(self, inputs: CloudInputs[Tensor]) -> Prediction:
        embedded = self.embeddings(inputs)
        features = embedded.concatenated_features.flatten(0, 1)
        embedded_fields = features[:, : self._dense_offset]
        dense_fields = self.dense_projection(features[:, self._dense_offset :])
        fields = torch.cat([embedded_fields, dense_fields], dim=1)
        field_count = fields.shape[1] // ID_EMBEDDING_SIZE
        fields = fields.T.reshape(field_count, -1)  # [fields, ID_EMBEDDING_SIZE × N]
        feature_maps = fields
        outputs = [self.deep(*embedded.factored_features)]
        for layer in self.cin_layers:
            weight = layer.get_parameter("weight")
            feature_maps = weight @ (feature_maps[:, None] * fields).flatten(0, 1)  # Eq. 6
            pooled = feature_maps.view(len(feature_maps), ID_EMBEDDING_SIZE, -1).sum(dim=1)  # Eq. 7
            outputs.append(pooled)
        logits = self.output_layer(torch.cat(outputs)) + self.linear(*embedded.factored_features)
        return Prediction(logits.view(1, *inputs.item.shape))
