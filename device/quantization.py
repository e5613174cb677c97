"""Static int8 quantization of the ONNX models that run on a device."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

_CALIBRATION_BATCH_SIZE = 256


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    """A reader that supplies `inputs` to the quantizer in batches."""

    def __init__(self, inputs: Mapping[str, np.ndarray]) -> None:
        row_count = len(next(iter(inputs.values())))
        batch_size = _CALIBRATION_BATCH_SIZE
        self._batches = (
            {name: column[start : start + batch_size] for name, column in inputs.items()}
            for start in range(0, row_count, batch_size)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def quantize_model(model: onnx.ModelProto, calibration_inputs: Mapping[str, np.ndarray]) -> bytes:
    """Quantize every matmul of `model` that has a weight, and return the serialized result.

    Activation scales are fixed from `calibration_inputs`. Dynamic scales would be computed from
    each batch, so one user's page would depend on the other users in the cohort.
    """
    weight_names = {tensor.name for tensor in model.graph.initializer}
    node_names = [
        node.name
        for node in model.graph.node
        if node.op_type in ("MatMul", "Gemm") and node.input[1] in weight_names
    ]
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "float.onnx")
        output_path = Path(directory, "int8.onnx")
        onnx.save(model, input_path)
        # The quantizer advises pre-processing the model, which the exporter has already done.
        logging.disable(logging.WARNING)
        try:
            quantization.quantize_static(
                input_path,
                output_path,
                _CalibrationReader(calibration_inputs),
                nodes_to_quantize=node_names,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                per_channel=True,
                reduce_range=True,  # 7-bit weights cannot saturate on x86 CPUs without VNNI.
            )
        finally:
            logging.disable(logging.NOTSET)
        return output_path.read_bytes()
