"""Describe a scenario's arms and incidents as text, without the papers' terminology."""

from pathlib import PureWindowsPath

from cygnet.display.formatting import format_count
from scenarios.arms import Arm
from scenarios.models import SCORES_PREFIX
from scenarios.system import Incident

_RANKER_LABELS = {
    **{name.lower(): name for name in ("SwAN", "PLE", "DNN", "DCN", "xDeepFM", "MMoE", "HMoE")},
    "dcnv2": "DCN-v2",
    "star": "STAR",
    "pepnet": "PEPNet",
    "hinet": "HiNet",
    "default": "Best sellers",
    "random": "A random order",
    "logged": "The logging ranker",
    "oracle": "An oracle ranker",
}


def describe_arm(arm: Arm) -> str:
    """Return the arm's ranker and policy, and each setting that differs from its default."""
    parts = [_describe_ranker(arm)]
    if arm.retriever != "default":
        parts.append(f"retrieved by {arm.retriever}")
    parts.append(_describe_policy(arm))
    if arm.bundle or arm.device != "default":
        parts.append(f"with {_get_file_name(arm.bundle or arm.device)} on the phone")
    if arm.device_kb:
        parts.append(f"with a phone model of {arm.device_kb} KB")
    parts += [f"{key} {value}" for key, value in (arm.serving | arm.fleet).items()]
    return ", ".join(filter(None, parts))


def describe_incident(incident: Incident) -> str:
    effects = []
    if incident.gpus_lost:
        effects.append(f"{format_count(incident.gpus_lost, 'GPU')} down")
    if incident.traffic != 1:
        effects.append(f"traffic × {incident.traffic:g}")
    if incident.network_slowdown != 1:
        effects.append(f"network delays × {incident.network_slowdown:g}")
    return ", ".join(effects)


def _describe_ranker(arm: Arm) -> str:
    if arm.cloud.startswith(SCORES_PREFIX):
        return f"The scores in {_get_file_name(arm.cloud)}"
    label = _RANKER_LABELS.get(arm.cloud, arm.cloud)
    return f"{label} with scene ids alone" if arm.scene_input == "id" else label


def _describe_policy(arm: Arm) -> str:
    if arm.epsilon is not None:
        return f"re-fresh on up to {100 * arm.epsilon:g}% of pages, {arm.policy_spec.description}"
    if arm.policy_spec.budget_requirement != "none":
        return "re-fresh on every page"
    return arm.policy_spec.description


def _get_file_name(path: str) -> str:
    """A stored path can be from any system, and `PureWindowsPath` accepts both separators."""
    return PureWindowsPath(path).name
