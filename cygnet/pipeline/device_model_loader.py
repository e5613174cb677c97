"""Load device models and policies from files: a user's own ONNX model, or an export bundle."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloud.runtime import OnnxModel
from controller.inference import TrainedController
from controller.paced import TrainedPacedController
from cygnet.pipeline.arms import ArmModels
from device.features import FEEDBACK_SIGNALS, RerankerInputs
from device.inference import TrainedDeviceModel
from scenarios.arms import Arm
from scenarios.errors import InputError
from scenarios.messages import Parameter
from scenarios.schema import Scenario
from sim.arrays import Floats

_MAX_MODEL_BYTES = 100_000_000
_EXPORTED_SERVING_SETTINGS = ("timeout_ms", "retries", "backoff_ms", "page_size", "cache_size")


class _Bundle(NamedTuple):
    """The content of an export directory, except for the re-ranker."""

    policy_name: str
    epsilon: float
    seed: int
    serving_settings: dict[str, float]
    threshold: float
    gateway: dict[str, Any] | None  # The pacing parameters, or None without pacing.
    controller_onnx: bytes  # Empty if the policy has no trained controller.
    item_vectors: Floats


def read_reranker_onnx(path: Path) -> bytes:
    """Return the content of an ONNX file whose inputs are all available on a phone.

    Raises:
        InputError: The file is unreadable, too large or invalid, or has other inputs.
    """
    try:
        size_bytes = path.stat().st_size
        if size_bytes > _MAX_MODEL_BYTES:
            raise InputError(
                t"{path}: a device model may have at most {_MAX_MODEL_BYTES:,} bytes, but this "
                t"one has {size_bytes:,}."
            )
        onnx = path.read_bytes()
    except OSError as error:
        raise InputError(t"{path}: cannot be read ({error.strerror}).") from None
    try:
        input_names = OnnxModel(onnx).input_names
    except Exception as error:  # ONNX Runtime's errors have no common base class.
        raise InputError(t"{path}: ONNX Runtime cannot load it ({str(error)[-150:]}).") from None
    if not input_names or not set(input_names) <= set(RerankerInputs._fields):
        raise InputError(
            t"{path}: takes {', '.join(input_names)[:200] or 'no inputs'}. A device model takes "
            t"any of: {', '.join(RerankerInputs._fields)}."
        )
    return onnx


def replace_reranker_onnx(path: Path, built_in_model: TrainedDeviceModel) -> TrainedDeviceModel:
    """Return `built_in_model` with the ONNX file at `path`, which reads the same item vectors."""
    onnx = read_reranker_onnx(path)
    vector_size = built_in_model.item_vectors.shape[1]
    # Two sets of sizes detect a model whose axes have fixed lengths.
    for session_count, cache_size, history_size in ((3, 5, 7), (2, 4, 6)):
        shapes = (
            (session_count, cache_size, vector_size),
            (session_count, cache_size),
            (session_count, history_size, vector_size),
            (session_count, history_size, len(FEEDBACK_SIGNALS)),
        )
        inputs = RerankerInputs(*(np.zeros(shape, np.float32) for shape in shapes))._asdict()
        try:
            output_shape = OnnxModel(onnx).run(inputs, session_count).shape
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            problem = f"it fails: {' '.join(str(error).split())[-200:]}"
        else:
            if output_shape == (session_count, cache_size):
                continue
            problem = f"it returns shape {list(output_shape)}."
        input_shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items())
        raise InputError(
            t"{path}: should turn float32 inputs such as {input_shapes} into scores of shape "
            t"[{session_count}, {cache_size}], for any sizes of the first two axes, but {problem}"
        )
    return replace(built_in_model, int8=onnx, fp32=onnx)


def load_bundle_models(scenario: Scenario, arm: Arm) -> ArmModels:
    """Return the models that the phones and the gateway run, using only the files in `arm.bundle`.

    Raises:
        InputError: The export is incomplete, or was made for other settings than the arm's.
    """
    directory = Path(arm.bundle or "")
    bundle = _read_bundle(directory, arm)
    _validate_bundle(directory, bundle, scenario, arm)
    reranker_onnx = read_reranker_onnx(directory / "reranker.onnx")
    item_vectors = np.pad(bundle.item_vectors, [(0, 1), (0, 0)])  # NO_ITEM selects the last row.
    models = ArmModels(device=TrainedDeviceModel(reranker_onnx, reranker_onnx, item_vectors))
    gateway = bundle.gateway
    if gateway is None:
        if not bundle.controller_onnx:
            return models
        controller = TrainedController(bundle.controller_onnx, bundle.threshold)
        return replace(models, controller=controller)
    return replace(
        models,
        controller=TrainedPacedController(
            bundle.controller_onnx,
            bundle.threshold,
            typical_values=np.array(gateway["typical_values"], np.float32),
            decisions_per_session=gateway["decisions_per_session"],
            latency_penalty_per_s=0,  # `network_penalties` already includes it.
        ),
        network_penalties=np.array(
            [(network["arrives"], network["toll"]) for network in gateway["networks"].values()]
        ),
        max_utilisation=gateway["max_utilisation"],
    )


def _read_bundle(directory: Path, arm: Arm) -> _Bundle:
    try:
        policy = json.loads((directory / "policy.json").read_bytes())
        item_vectors = json.loads((directory / "item_vectors.json").read_bytes())
        has_controller = arm.policy_spec.is_trained and policy["policy"] == arm.policy
        return _Bundle(
            policy_name=policy["policy"],
            epsilon=policy["quota"]["epsilon"],
            seed=policy["seed"],
            serving_settings={name: policy[name] for name in _EXPORTED_SERVING_SETTINGS},
            threshold=policy["threshold"],
            gateway=policy["gateway"],
            controller_onnx=(directory / "controller.onnx").read_bytes() if has_controller else b"",
            item_vectors=np.array(item_vectors, np.float32),
        )
    except OSError, ValueError, LookupError, TypeError:
        raise InputError(
            t"{directory}: is not a complete export of format 3 or later. Export it again."
        ) from None


def _validate_bundle(directory: Path, bundle: _Bundle, scenario: Scenario, arm: Arm) -> None:
    """Raise `InputError` unless `bundle` was exported for the settings of `arm` and `scenario`."""
    expected = (arm.policy, arm.epsilon or 0, scenario.seed)
    if (bundle.policy_name, bundle.epsilon, bundle.seed) != expected:
        raise InputError(
            t"{directory}: holds policy {bundle.policy_name} at epsilon {bundle.epsilon}, for the "
            t"items of seed {bundle.seed}. Give the arm that policy and epsilon, and run that seed "
            t"with {Parameter('replicates', 1)}."
        )
    serving = scenario.serving.model_copy(update=arm.serving)
    mismatches = [
        f"{name} {value:g}"
        for name, value in bundle.serving_settings.items()
        if value != getattr(serving, name)
    ]
    if mismatches:
        raise InputError(
            t"{directory}: was exported for {', '.join(mismatches)}. Give the arm the same serving "
            t"settings."
        )
    if bundle.gateway and list(bundle.gateway["networks"]) != list(scenario.network.classes):
        raise InputError(
            t"{directory}: was exported for the network classes "
            t"{', '.join(bundle.gateway['networks'])}, but network.classes has "
            t"{', '.join(scenario.network.classes)}."
        )
