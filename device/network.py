"""The re-ranker's network, in which each cached item attends to the session's feedback.

The attribute names of `RerankerNetwork` and its submodules are tensor names in exported models.
"""

import torch
from torch import Tensor, nn

from cloud.models.blocks import build_mlp
from device.features import FEEDBACK_SIGNALS
from sim.observations import Catalog

_CATEGORY_EMBEDDING_SIZE = 12
_ATTENTION_VALUE_SIZE = 8
_HIDDEN_SIZE = 32
_BASE_MODEL_KB = 13
_WEIGHTS_PER_KB = 250  # A float32 weight takes 4 bytes.


class ItemTower(nn.Module):
    """The item encoder, which runs in the cloud.

    Its vectors are sent with the cached items, so the device model needs no embedding table.
    """

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        self.vector_size = _CATEGORY_EMBEDDING_SIZE + catalog.attributes.shape[1]
        # Both lookup tables have an extra last row, for NO_ITEM.
        self._item_category = nn.functional.pad(
            torch.from_numpy(catalog.category).long(), (0, 1), value=catalog.categories
        )
        attributes = torch.from_numpy(catalog.attributes).clamp(-3, 3) / 3
        self._item_attributes = nn.functional.pad(attributes, (0, 0, 0, 1))
        self.category = nn.Parameter(
            torch.randn(catalog.categories, _CATEGORY_EMBEDDING_SIZE) * 0.3
        )

    def forward(self, items: Tensor) -> Tensor:
        """Return the vectors of `items`. The vector of NO_ITEM is zero."""
        row_indices = items.flatten() % len(self._item_category)
        category_table = nn.functional.pad(nn.functional.normalize(self.category), (0, 0, 0, 1))
        category_vectors = category_table.index_select(0, self._item_category[row_indices])
        vectors = torch.cat([category_vectors, self._item_attributes[row_indices]], dim=1)
        return vectors.view(*items.shape, -1)


class _WideBlock(nn.Module):
    """An MLP with about `weight_count` weights, whose output is scaled inversely to its width."""

    def __init__(self, weight_count: int) -> None:
        super().__init__()
        width = round((weight_count + _HIDDEN_SIZE**2) ** 0.5) - _HIDDEN_SIZE
        self.layers = nn.Sequential(
            build_mlp(_HIDDEN_SIZE, width, width), nn.ReLU(), nn.Linear(width, _HIDDEN_SIZE)
        )
        self._output_scale = _HIDDEN_SIZE / width

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.as_tensor(self._output_scale * self.layers(hidden))


class RerankerNetwork(nn.Module):
    """A network that adds a correction to the cloud's score, so it starts from the cloud's order.

    If `kilobytes` is given, a residual block enlarges the float32 model to about that size.
    """

    def __init__(self, vector_size: int, kilobytes: int | None = None) -> None:
        super().__init__()
        self.key = nn.Linear(vector_size, vector_size, bias=False)
        # Initially, an item attends to the impressions of its category.
        is_category_dimension = torch.arange(vector_size) < _CATEGORY_EMBEDDING_SIZE
        self.key.weight.data = torch.diag(torch.where(is_category_dimension, 6.0, 0.0))
        self.attention_bias = nn.Parameter(torch.tensor(-5.0))
        self.value = build_mlp(len(FEEDBACK_SIGNALS), 16, _ATTENTION_VALUE_SIZE)
        self.attention_projection = nn.Linear(_ATTENTION_VALUE_SIZE, _HIDDEN_SIZE)
        self.item_projection = nn.Linear(vector_size, _HIDDEN_SIZE, bias=False)
        self.output_weights = nn.Parameter(torch.randn(_HIDDEN_SIZE) * 0.05)
        self.cloud_score_weight = nn.Parameter(torch.tensor(1.0))
        self.bias = nn.Parameter(torch.tensor(0.0))
        self.wide = None
        if kilobytes is not None:
            self.wide = _WideBlock(_WEIGHTS_PER_KB * (kilobytes - _BASE_MODEL_KB))

    def forward(
        self, cache_vectors: Tensor, cloud_scores: Tensor, history_vectors: Tensor, feedback: Tensor
    ) -> Tensor:
        """Return the click logits [B, K] for the fields of `RerankerInputs`."""
        history_mask = feedback[..., :1] + feedback[..., 1:2]  # Clicked or skipped, not padding.
        similarity = cache_vectors @ self.key(history_vectors).transpose(1, 2)
        # Without a softmax, two clicks contribute more than one, and an empty history gives zero.
        attention_weights = torch.sigmoid(similarity + self.attention_bias)
        attention_output = attention_weights @ (self.value(feedback) * history_mask)
        hidden = torch.relu(
            self.attention_projection(attention_output) + self.item_projection(cache_vectors)
        )
        if self.wide is not None:
            hidden = hidden + self.wide(hidden)
        # The output layer avoids a matmul, so that quantization leaves it in floating point.
        # A quantized output would make many scores equal.
        return (
            self.cloud_score_weight * cloud_scores
            + (hidden * self.output_weights).sum(dim=2)
            + self.bias
        )
