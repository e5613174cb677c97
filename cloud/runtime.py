"""Inference with ONNX Runtime."""

from collections.abc import Callable, Mapping

import numpy as np
import onnxruntime

from sim.arrays import Floats

ONNX_OPSET = 18
MIN_RUNTIME_VERSION = "1.15"
"""The oldest ONNX Runtime that loads the files that are exported with `ONNX_OPSET`."""
FileCache = Callable[[str, Callable[[], bytes]], bytes]
"""A function that returns the bytes cached under a key, or else creates and caches them."""

# The environment variable has no effect if the caller imported ONNX Runtime before Cygnet.
onnxruntime.disable_telemetry_events()


class OnnxModel:
    """An ONNX Runtime session on the CPU, for a model whose inputs have the batch axis first.

    It uses one thread, because the worker processes already occupy all cores.
    """

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = 3  # Log errors only.
        # A memory pattern is planned for each input shape, and shapes seldom repeat.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.input_names = [value.name for value in self._session.get_inputs()]
        self._output_names = [value.name for value in self._session.get_outputs()]

    def run(
        self, inputs: Mapping[str, np.ndarray], chunk_size: int, output_index: int = 0
    ) -> Floats:
        """Return the output at `output_index`, computed `chunk_size` rows at a time.

        Chunks that fit in the CPU cache are faster than one large batch.
        """
        outputs = []
        for start in range(0, len(inputs[self.input_names[0]]), chunk_size):
            chunk = {name: inputs[name][start : start + chunk_size] for name in self.input_names}
            outputs.append(self._session.run([self._output_names[output_index]], chunk)[0])
        return np.concatenate(outputs)
