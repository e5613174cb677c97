"""The names and settings of the cloud rankers."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from scenarios.errors import format_suggestion
from scenarios.fields import SettingsSection
from scenarios.yaml_io import dump_yaml

TRAINED_RANKERS = (
    "swan",
    "ple",
    "dnn",
    "dcn",
    "dcnv2",
    "xdeepfm",
    "mmoe",
    "hmoe",
    "star",
    "pepnet",
    "hinet",
)
UNTRAINED_RANKERS = ("default", "random", "oracle", "logged")
PLUGIN_PREFIX = "plugin:"
SCORES_PREFIX = "scores:"
ONNX_PREFIX = "onnx:"


def make_name_validator(choices: Sequence[str], file_prefix: str | None = None) -> AfterValidator:
    """Return a validator that accepts one of `choices`, `plugin:NAME`, or a prefixed path.

    A path is accepted only after `file_prefix`. A scenario can only name a plug-in, so loading a
    scenario never loads code.
    """

    def validate_name(name: str) -> str:
        if file_prefix and name.startswith(file_prefix) and name != file_prefix:
            return name
        if name not in choices and not re.fullmatch(rf"{PLUGIN_PREFIX}[\w.-]{{1,60}}", name):
            raise ValueError(f"unknown name '{name[:60]}'. {format_suggestion(name, choices)}")
        return name

    return AfterValidator(validate_name)


RankerName = Annotated[str, make_name_validator(TRAINED_RANKERS + UNTRAINED_RANKERS, SCORES_PREFIX)]
SceneInput = Literal["attributes", "id"]


class SwanSettings(SettingsSection):
    """The ablations and hyperparameters of the SwAN ranker."""

    without: tuple[Literal["srg", "aem", "cfr", "variance_loss", "cosine_loss"], ...] = ()
    """The components to remove, as in Table 9 of the SwAN paper: srg, aem, cfr, variance_loss,
    cosine_loss."""
    cc_threshold: float = Field(0.05, ge=0, le=1)
    """The minimum correlation with clicks at which an item attribute becomes a key feature of the
    scene relation graph (SRG)."""
    neighbours: int = Field(5, ge=1, le=50)
    """The number of similar scenes from which each scene takes information."""
    alpha: float = Field(1.0, gt=0, le=1_000)
    """α, the weight of the cross-entropy loss."""
    beta: float = Field(1e-3, ge=0, le=1_000)
    """β, the weight of the cosine loss."""
    gamma: float = Field(1e-3, ge=0, le=1_000)
    """γ, the weight of the variance loss."""
    tau: float = Field(1e-3, ge=1e-6, le=1_000)
    """τ, the temperature of the expert selector at the end of training."""
    adaptive_experts: int = Field(10, ge=1, le=100)
    """The number of experts that the selector can switch on or off."""
    shared_experts: int = Field(10, ge=0, le=100)
    """The number of experts that are always active."""

    @field_validator("without", mode="before")
    @classmethod
    def _wrap_single_component(cls, components: Any) -> Any:
        return [components] if isinstance(components, str) else components


class RankerSettings(SettingsSection):
    """The settings that identify a cloud ranker. Arms with equal settings share one model."""

    name: RankerName
    scene_input: SceneInput = "attributes"
    swan: SwanSettings = SwanSettings()

    @property
    def is_custom(self) -> bool:
        """Whether the user supplies the ranker, as a plug-in or as a file of scores."""
        return self.name.startswith((PLUGIN_PREFIX, SCORES_PREFIX))

    def __str__(self) -> str:
        description = self.name
        if self.scene_input == "id":
            description += " with scene ids alone"
        if swan_overrides := self.swan.model_dump(mode="json", exclude_defaults=True):
            description += f" {dump_yaml(swan_overrides, inline=True)}"
        return description


class OnlineUpdateSettings(SettingsSection):
    """The schedule on which cloud models are fine-tuned during the test."""

    every_minutes: float | None = Field(None, ge=5, le=525_600)
    """The interval at which each arm's cloud model is fine-tuned on that arm's new logs. By
    default, there are no online updates."""
    delay_minutes: float = Field(10.0, ge=0, le=525_600)
    """The delay from the end of an update's logs until the updated model starts to serve."""
