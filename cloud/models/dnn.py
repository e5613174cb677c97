"""The deep neural network (DNN) baseline (Covington et al., 2016)."""

from torch import Tensor

from cloud.features import CloudInputs
from cloud.models.blocks import (
    DEEP_WIDTHS,
    CloudModel,
    DeepNetwork,
    Embeddings,
    Prediction,
    StackedLinear,
)


class DNN(CloudModel):
    """One MLP on all features."""

    def __init__(self, embeddings: Embeddings) -> None:
        super().__init__(embeddings)
        self.deep = DeepNetwork(*embeddings.factored_sizes)
        self.output_layer = StackedLinear(1, DEEP_WIDTHS[-1], 1)

    def forward(self, inputs: CloudInputs[Tensor]) -> Prediction:
        hidden = self.deep(*self.embeddings(inputs).factored_features)
        return Prediction(self.output_layer(hidden).view(1, *inputs.item.shape))
