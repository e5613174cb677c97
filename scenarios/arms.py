"""The settings of one experiment arm."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from scenarios.fields import Fraction, Name, SettingsSection
from scenarios.models import (
    ONNX_PREFIX,
    PLUGIN_PREFIX,
    SCORES_PREFIX,
    TRAINED_RANKERS,
    UNTRAINED_RANKERS,
    RankerName,
    RankerSettings,
    SceneInput,
    SwanSettings,
    make_name_validator,
)
from scenarios.policies import POLICY_SPECS, PolicySpec, get_policy_spec
from scenarios.system import REPLICA_SETTING_NAMES, FleetSettings, ServingSettings

RETRIEVER_NAMES = ("default", "random")
DEFAULT_EPSILON = 0.1
_DEVICE_MODEL_SETTING_NAMES = ("precision", "device", "device_kb", "bundle")


def _describe_choices(description: str, names: Iterable[str]) -> str:
    return f"{description} One of: {', '.join(names)}, or {PLUGIN_PREFIX}NAME."


class Arm(SettingsSection):
    """The models, policy and serving settings of one arm."""

    cloud: RankerName = Field(
        "swan",
        description=_describe_choices(
            "The cloud ranker.", (*TRAINED_RANKERS, *UNTRAINED_RANKERS, f"{SCORES_PREFIX}FILE")
        ),
    )
    scene_input: SceneInput = "attributes"
    """The scene features of a trained ranker other than SwAN. With `id`, it gets only the scene's
    id, as the baselines in the SwAN paper do."""
    retriever: Annotated[str, make_name_validator(RETRIEVER_NAMES)] = Field(
        "default",
        description=_describe_choices(
            "The retriever, which selects the candidates to rank.", RETRIEVER_NAMES
        ),
    )
    policy: Annotated[str, make_name_validator(list(POLICY_SPECS))] = Field(
        "cloud",
        description=_describe_choices(
            "The policy that decides how each page after the first is ranked.", POLICY_SPECS
        ),
    )
    epsilon: Fraction | None = None
    """The re-fresh budget ε: the largest fraction of decisions that may be re-freshes. It defaults
    to 0.1 for a policy that requires a budget."""
    price: float | None = Field(None, ge=0)
    """A fixed price of a re-fresh for the `paced` policy, in clicks, as in an export. By default,
    pacing adjusts the price during the test."""
    precision: Literal["int8", "fp32"] = "int8"
    """The numeric precision of the re-ranker that the phones run."""
    device: Annotated[str, make_name_validator(["default"], ONNX_PREFIX)] = Field(
        "default",
        description=_describe_choices(
            "The re-ranker on the phone.", ["default", f"{ONNX_PREFIX}FILE"]
        ),
    )
    device_kb: int | None = Field(None, ge=20, le=8_000)
    """The approximate size of the built-in re-ranker's fp32 file, in KB. By default it is 10 KB."""
    bundle: str | None = Field(None, min_length=1)
    """A directory written by `cygnet export`. The phones and the gateway run its files."""
    serving: dict[str, Any] = {}  # noqa: RUF012
    """Overrides of the `serving` settings for this arm."""
    fleet: dict[str, Any] = Field(
        {},
        description=(
            f"Overrides of these `fleet` settings for this arm: {', '.join(REPLICA_SETTING_NAMES)}."
        ),
    )
    share: Fraction | None = Field(None, gt=0)
    """The arm's share of users in the split test. Arms without a share divide the remaining users
    equally."""
    label: Name | None = None
    """The arm's display name."""
    frozen: bool = False
    """If true, this arm's model gets no online updates."""
    swan: SwanSettings = SwanSettings()
    """SwAN's ablations and hyperparameters."""

    @property
    def ranker_settings(self) -> RankerSettings:
        """The settings that identify the arm's cloud ranker."""
        return RankerSettings(name=self.cloud, scene_input=self.scene_input, swan=self.swan)

    @property
    def policy_spec(self) -> PolicySpec:
        """The properties of the arm's policy."""
        return get_policy_spec(self.policy)

    @property
    def file_paths(self) -> list[str]:
        """The paths of the score file and the ONNX file that the arm names, if any."""
        prefixed_values = ((self.cloud, SCORES_PREFIX), (self.device, ONNX_PREFIX))
        return [
            value.removeprefix(prefix)
            for value, prefix in prefixed_values
            if value.startswith(prefix)
        ]

    @property
    def has_external_inputs(self) -> bool:
        """Whether the arm uses a plug-in, a file or a bundle, whose content can change."""
        return self.has_plugin or bool(self.file_paths or self.bundle)

    @property
    def has_plugin(self) -> bool:
        components = (self.retriever, self.cloud, self.device, self.policy)
        return any(name.startswith(PLUGIN_PREFIX) for name in components)

    def with_policy(self, policy: str, epsilon: object = None) -> Arm:
        """Return an arm with the same models, and the given `policy` and `epsilon`."""
        model_settings = self.model_dump(
            exclude={"policy", "epsilon", "price", "bundle", "share", "label"}
        )
        return Arm.model_validate({**model_settings, "policy": policy, "epsilon": epsilon})

    @field_validator("serving")
    @classmethod
    def _validate_serving_overrides(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return ServingSettings.model_validate(settings).model_dump(exclude_unset=True)

    @field_validator("fleet")
    @classmethod
    def _validate_fleet_overrides(cls, settings: dict[str, Any]) -> dict[str, Any]:
        overrides = FleetSettings.model_validate(settings).model_dump(exclude_unset=True)
        shared_keys = [key for key in overrides if key not in REPLICA_SETTING_NAMES]
        if shared_keys:
            raise ValueError(
                f"the arms share one fleet, so '{shared_keys[0]}' cannot differ between them."
            )
        return overrides

    @model_validator(mode="before")
    @classmethod
    def _apply_default_epsilon(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("epsilon") is not None:
            return data
        policy = data.get("policy")
        is_valid_policy = isinstance(policy, str) and (
            policy in POLICY_SPECS or policy.startswith(PLUGIN_PREFIX)
        )
        if is_valid_policy and get_policy_spec(str(policy)).budget_requirement == "needed":
            return {**data, "epsilon": DEFAULT_EPSILON}
        return data

    @model_validator(mode="after")
    def _check_policy_settings(self) -> Self:
        spec = self.policy_spec
        if self.epsilon is not None and spec.budget_requirement == "none":
            raise ValueError(
                f"policy '{self.policy}' never re-freshes, so epsilon has no effect. "
                "Remove epsilon (or set it to null), or choose a policy such as 'meta'."
            )
        if self.price is not None and not (spec.has_pacing and spec.is_trained):
            raise ValueError(
                f"price applies only to policy 'paced', not to '{self.policy}'. Remove price."
            )
        return self

    @model_validator(mode="after")
    def _check_device_model_settings(self) -> Self:
        changed_keys = [
            key
            for key in _DEVICE_MODEL_SETTING_NAMES
            if getattr(self, key) != Arm.model_fields[key].default
        ]
        if changed_keys and not self.policy_spec.has_reranker:
            raise ValueError(
                f"policy '{self.policy}' runs no model on the phone. Remove {changed_keys[0]}."
            )
        if len(changed_keys) > 1 and ("device" in changed_keys or "bundle" in changed_keys):
            raise ValueError(
                f"{' and '.join(changed_keys)} each select the phone's model. Keep one of them."
            )
        return self

    @model_validator(mode="after")
    def _check_ranker_settings(self) -> Self:
        if self.swan != SwanSettings() and self.cloud != "swan":
            raise ValueError(
                f"the swan settings apply only to cloud 'swan', not to '{self.cloud}'. Remove them."
            )
        if self.scene_input == "id" and (self.cloud == "swan" or self.cloud not in TRAINED_RANKERS):
            raise ValueError(
                "scene_input applies only to trained rankers other than 'swan', "
                f"not to cloud '{self.cloud}'. Remove scene_input."
            )
        return self
