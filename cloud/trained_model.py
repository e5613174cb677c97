"""A trained cloud model as plain data, which can be loaded without torch."""

import time
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from cloud.features import FeatureSizes
from cloud.scene_graph import SceneGraph
from scenarios.models import RankerSettings

Accelerator = Literal["cpu", "cuda"]
CLOCK_BY_ACCELERATOR = {"cpu": time.process_time, "cuda": time.perf_counter}
"""The timer for each accelerator. CPU work uses process time, which excludes other processes."""
# The number of candidates to score in one call.
CPU_CHUNK_ROW_COUNT = 600
GPU_CHUNK_ROW_COUNT = 250_000


class ModelConfig(BaseModel):
    """The settings that are needed to rebuild a `ClickNetwork`."""

    cloud: RankerSettings
    sizes: FeatureSizes
    page_size: int
    accelerator: Accelerator  # The model is trained and scored on the same accelerator.


@dataclass(frozen=True)
class TrainedCloudModel:
    """The result of training a cloud model, in the form that the model cache stores."""

    config_json: bytes
    weights: bytes  # The state dict, in safetensors format.
    onnx: bytes
    scene_graph: SceneGraph
    parameter_count: int
    training_s: float

    @property
    def config(self) -> ModelConfig:
        return ModelConfig.model_validate_json(self.config_json)
