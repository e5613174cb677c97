"""Export of a controller network as the int8 ONNX model that runs on a device."""

import math

import torch
from torch import Tensor, nn

from cloud.export import export_to_onnx
from cloud.runtime import FileCache
from controller.features import STATE_SIGNALS, ControllerInputs
from controller.networks import ControllerNetwork
from device.quantization import quantize_model

_MAX_CALIBRATION_ROW_COUNT = 4_096
_AGREES_INDEX = list(STATE_SIGNALS).index("agrees")


class _TieBreakingNetwork(nn.Module):
    """A wrapper that gives the cloud the device's score if re-ranking would not change the page.

    A tie selects the cloud's order.
    """

    def __init__(self, network: ControllerNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, clicks: Tensor, state: Tensor) -> Tensor:
        cloud_score, device_score, refresh_score = self.network(clicks, state).unbind(dim=1)
        cloud_score = torch.where(state[:, _AGREES_INDEX] > 0.5, device_score, cloud_score)
        return torch.stack([cloud_score, device_score, refresh_score], dim=1)


def export_controller(
    network: ControllerNetwork, calibration_inputs: ControllerInputs, file_cache: FileCache | None
) -> bytes:
    """Return `network` as an int8 ONNX model, calibrated on a sample of `calibration_inputs`."""
    stride = math.ceil(len(calibration_inputs) / _MAX_CALIBRATION_ROW_COUNT)
    sample = vars(calibration_inputs[::stride])
    example_inputs = {name: torch.zeros(3, *column.shape[1:]) for name, column in sample.items()}
    model = export_to_onnx(
        _TieBreakingNetwork(network),
        example_inputs,
        dynamic_axes=[("sessions",), ("sessions",)],
        output_names=["scores"],
        architecture_key=[tensor.shape for tensor in example_inputs.values()],
        file_cache=file_cache,
    )
    return quantize_model(model, sample)
