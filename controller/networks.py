"""The controller's neural networks.

The attribute names of `ControllerNetwork` and its encoder are tensor names in exported models.
"""

import torch
from torch import Tensor, nn

from cloud.models.blocks import build_mlp
from controller.features import CLICK_SIGNALS, STATE_SIGNALS, ControllerInputs

ENCODING_SIZE = 32
_CLICK_EMBEDDING_SIZE = 16


def convert_to_tensors(inputs: ControllerInputs) -> tuple[Tensor, Tensor]:
    """Return `inputs.clicks` and `inputs.state` as tensors that share their memory."""
    return torch.from_numpy(inputs.clicks), torch.from_numpy(inputs.state)


class SequenceEncoder(nn.Module):
    """The encoder φ, which maps the latest clicks and the cache state to one vector."""

    def __init__(self) -> None:
        super().__init__()
        self.click = nn.Linear(len(CLICK_SIGNALS), _CLICK_EMBEDDING_SIZE)
        self.summary = build_mlp(
            _CLICK_EMBEDDING_SIZE + len(STATE_SIGNALS), ENCODING_SIZE, ENCODING_SIZE
        )

    def forward(self, clicks: Tensor, state: Tensor) -> Tensor:
        # The first click signal is 0 in rows of padding, so it masks them.
        pooled = (self.click(clicks).relu() * clicks[..., :1]).sum(dim=1)
        return torch.relu(self.summary(torch.cat([pooled, state], dim=1)))


class ControllerNetwork(nn.Module):
    """The network that is deployed to devices: the encoder and a score for each mechanism."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = SequenceEncoder()
        self.weight = nn.Parameter(torch.zeros(3, ENCODING_SIZE))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, clicks: Tensor, state: Tensor) -> Tensor:
        # The output layer avoids a matmul, so that quantization leaves it in floating point.
        return torch.sum(self.encoder(clicks, state)[:, None] * self.weight, dim=2) + self.bias


class DualUpliftNetwork(nn.Module):
    """A shared encoder, a base head for the cloud's order, and an uplift head per treatment."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = SequenceEncoder()
        self.base_head = nn.Linear(ENCODING_SIZE, 1)
        self.uplift_heads = nn.Linear(ENCODING_SIZE, 2)
        nn.init.zeros_(self.uplift_heads.weight)
        nn.init.zeros_(self.uplift_heads.bias)

    def forward(self, clicks: Tensor, state: Tensor) -> Tensor:
        """Return the logarithm of the expected clicks under each mechanism, with shape [B, 3]."""
        encoding = self.encoder(clicks, state)
        return torch.add(
            self.base_head(encoding), nn.functional.pad(self.uplift_heads(encoding), (1, 0))
        )
