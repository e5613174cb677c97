"""Export of a torch module to ONNX."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from functools import partial

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from cloud.runtime import ONNX_OPSET, FileCache

_IR_VERSION = 8  # The lowest IR version that supports ONNX_OPSET.


def export_to_onnx(
    module: nn.Module,
    example_inputs: Mapping[str, Tensor],
    dynamic_axes: Sequence[Sequence[str]],
    output_names: list[str],
    architecture_key: object,
    file_cache: FileCache | None,
) -> onnx.ModelProto:
    """Export `module(*example_inputs.values())` as an optimized ONNX model.

    Tracing takes seconds, so the trace is cached without weights, and the weights of `module` are
    inserted afterwards. Modules that share a trace may have embedding tables of different lengths.

    Args:
        module: The module to export.
        example_inputs: An example tensor for each input name. Each dynamic axis must be longer
            than 1, or the exporter fixes its length.
        dynamic_axes: For each input, the names of its leading axes, whose lengths may vary.
        output_names: The names of the module's outputs.
        architecture_key: Modules of one type share a trace if this value has the same `repr`.
        file_cache: The cache of traces, or None to trace every time.
    """
    create_trace = partial(_trace_module, module, example_inputs, dynamic_axes, output_names)
    cache_key = repr((type(module), architecture_key))
    model = onnx.load_from_string(
        file_cache(cache_key, create_trace) if file_cache else create_trace()
    )
    weights = module.state_dict()
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name].numpy(), tensor.name))
    model = onnxscript.optimizer.optimize(model)
    graph = model.graph
    for element in (*graph.node, *graph.value_info, *graph.initializer):
        del element.metadata_props[:]
    model.ir_version = _IR_VERSION
    return model


def _trace_module(
    module: nn.Module,
    example_inputs: Mapping[str, Tensor],
    dynamic_axes: Sequence[Sequence[str]],
    output_names: list[str],
) -> bytes:
    """Return the serialized ONNX graph of `module`, without weights, shapes or metadata."""
    shapes = torch.export.ShapesCollection()
    for tensor, axis_names in zip(example_inputs.values(), dynamic_axes, strict=True):
        shapes[tensor] = dict.fromkeys(range(len(axis_names)), torch.export.Dim.DYNAMIC)
    arguments = tuple(example_inputs.values())
    # The exporter logs and warns about its own internals, which users cannot act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            arguments,
            input_names=list(example_inputs),
            output_names=output_names,
            dynamic_shapes=shapes.dynamic_shapes(module, arguments),
            opset_version=ONNX_OPSET,
            optimize=False,  # Constant folding would merge weights, which must stay replaceable.
            verbose=False,
        )
    assert program is not None
    program.rename_axes(
        {
            str(value.shape[axis]): axis_name
            for value, axis_names in zip(program.model.graph.inputs, dynamic_axes, strict=True)
            for axis, axis_name in enumerate(axis_names)
            if value.shape
        }
    )
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    for tensor in graph.initializer:
        tensor.ClearField("raw_data")
    for element in (graph, *graph.node, *graph.input, *graph.output):
        del element.metadata_props[:]  # The metadata holds stack traces with local file paths.
    return bytes(model.SerializeToString())
