"""The form that edits and runs a scenario, as fields or as YAML."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

import streamlit as st

from cygnet.display import glossary
from cygnet.store.directories import make_slug
from dashboard import client_session, fields, job_control, run_store
from dashboard.labels import FIELD_LABELS
from dashboard.text import escape_markdown, format_message
from scenarios.arms import Arm
from scenarios.errors import InputError
from scenarios.loader import (
    BUNDLED_SCENARIOS,
    MAX_SCENARIO_FILE_BYTES,
    load_scenario,
    parse_scenario,
)
from scenarios.models import TRAINED_RANKERS, UNTRAINED_RANKERS
from scenarios.policies import POLICY_SPECS
from scenarios.schema import Scenario
from scenarios.yaml_io import dump_yaml

# The label and tooltip of each field, by setting.
_SETTING_FIELDS = {
    "name": (FIELD_LABELS["name"], None),
    "days": ("Days", "The length of the test."),
    "users.count": ("Simulated users", "More users give narrower intervals, and take longer."),
    "users.daily_active": ("Real daily users", "The traffic that determines the load on the GPUs."),
    "fleet.gpus": ("GPUs", "The number of replicas that serve the cloud model."),
    "replicates": (
        FIELD_LABELS["replicates"],
        "The number of seeds that a verdict spans. Each needs its own training.",
    ),
    "seed": (FIELD_LABELS["seed"], "Determines the world, all random numbers and the training."),
}
_ARM_FIELDS = {
    "name": ("Name", None),
    "label": ("Label", "The arm's name on screen."),
    "cloud": ("Cloud model", None),
    "policy": ("Policy", "Decides how each page after the first is ranked."),
    "epsilon": ("Budget ε", f"For example, 0.1 or 10%. {glossary.EPSILON.definition}"),
    "share": ("Share of users", "For example, 0.9 or 90%. By default, all arms are equal."),
}
_ARM_FIELD_OPTIONS = {
    "cloud": (*TRAINED_RANKERS, *UNTRAINED_RANKERS),
    "policy": tuple(POLICY_SPECS),
}

ArmRow = Mapping[str, Any]
"""An arm's settings, and its name under "name"."""


@dataclass(frozen=True)
class _ScenarioDraft:
    """The form's input exactly as it was typed, whether it is valid or not.

    Attributes:
        base: The scenario that supplies every setting that the form does not.
        arms: One row for each arm.
        overrides: The text of each edited field, by setting.
        yaml: The text of the YAML editor, or None while the fields are shown.
    """

    base: Scenario
    arms: list[ArmRow]
    overrides: Mapping[str, str] = field(default_factory=dict)
    yaml: str | None = None

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> _ScenarioDraft:
        arms: list[ArmRow] = [
            {"name": name, "cloud": arm.cloud, "policy": arm.policy}
            | arm.model_dump(mode="json", exclude_defaults=True)
            for name, arm in scenario.arms.items()
        ]
        return cls(scenario, arms)

    def to_scenario(self) -> Scenario:
        """Validate the input. Raises `InputError` if it is invalid."""
        if self.yaml is not None:
            return parse_scenario(self.yaml.encode(), "the scenario")
        arms = {
            row["name"]: {key: value for key, value in row.items() if key != "name" and value != ""}
            for row in self.arms
        }
        if "" in arms or len(arms) < len(self.arms):
            raise InputError("Give each arm a unique name.")
        return load_scenario(self.base, {**self.overrides, "arms": arms})


def render_form() -> None:
    _render_source_inputs()
    draft = _get_scenario_draft()
    binding = fields.bind_widget("is yaml", draft.yaml is not None, _set_yaml_mode)
    tooltip = "Gives access to every setting in docs/settings.md."
    if st.toggle("Edit as YAML", help=tooltip, **binding):
        binding = fields.bind_widget("yaml", draft.yaml, lambda text: _update_scenario(yaml=text))
        st.text_area("Scenario", height=380, **binding)
    else:
        _render_setting_fields(draft)
        _render_arm_rows(draft)
    try:
        scenario = draft.to_scenario()
    except InputError as error:
        st.error(format_message(error.message))
        st.button("Run", type="primary", disabled=True)
    else:
        render_scenario_actions(scenario, draft.yaml or _dump_scenario(scenario))


def render_scenario_actions(scenario: Scenario, yaml_text: str) -> None:
    """Render the buttons that run `scenario` and download `yaml_text`."""
    with st.container(horizontal=True):
        if st.button("Run", type="primary", icon=":material/play_arrow:"):
            settings = scenario.model_dump(mode="json")
            job_control.start_job(
                f"Running {scenario.name}", "run", scenario=settings, out=run_store.get_directory()
            )
        file_name = f"{make_slug(scenario.name)}.yaml"
        st.download_button(
            "Download the YAML", yaml_text, file_name, on_click="ignore", icon=":material/download:"
        )


def _get_scenario_draft() -> _ScenarioDraft:
    entries = client_session.get_draft()
    if "scenario" not in entries:
        entries["scenario"] = _ScenarioDraft.from_scenario(load_scenario(_get_bundled_name()))
    draft: _ScenarioDraft = entries["scenario"]
    return draft


def _update_scenario(**changes: Any) -> None:
    client_session.update_draft({"scenario": replace(_get_scenario_draft(), **changes)})


def _get_bundled_name() -> str:
    """Return the bundled scenario that was selected last, or else the one that the URL names."""
    selected_name: str | None = client_session.get_draft().get("bundled name")
    return selected_name or fields.get_url_option("from", list(BUNDLED_SCENARIOS)) or "quick"


def _render_source_inputs() -> None:
    """Render the inputs that replace the whole draft, and a button that undoes that."""

    def load_bundled_scenario(name: str) -> None:
        client_session.update_draft({"bundled name": name})
        _replace_scenario(partial(load_scenario, name))

    def handle_upload() -> None:
        if upload := st.session_state["scenario file"]:
            _replace_scenario(partial(parse_scenario, upload.getvalue(), upload.name))

    left_cell, right_cell = st.columns(2)
    binding = fields.bind_selectbox(
        "from", list(BUNDLED_SCENARIOS), _get_bundled_name(), load_bundled_scenario
    )
    left_cell.caption(_read_header_comment(left_cell.selectbox("Start from", **binding)))
    right_cell.file_uploader(
        "Or upload a scenario",
        ["yaml", "yml"],
        key="scenario file",
        on_change=handle_upload,
        max_upload_size=MAX_SCENARIO_FILE_BYTES // 10**6,
    )
    if error_message := st.session_state.pop("scenario_load_error", None):
        right_cell.error(format_message(t"{error_message} Your edits are kept."))
    if replaced_draft := client_session.get_draft().get("replaced scenario"):
        left_cell.button(
            "Restore my edits",
            type="tertiary",
            icon=":material/undo:",
            on_click=client_session.update_draft,
            args=[{"scenario": replaced_draft, "replaced scenario": None}],
        )


def _read_header_comment(bundled_name: str) -> str:
    """Return the comment on the first line of a bundled scenario, which describes it."""
    return BUNDLED_SCENARIOS[bundled_name].read_text("utf-8").splitlines()[0].removeprefix("# ")


def _replace_scenario(load: Callable[[], Scenario]) -> None:
    """Start a new draft from `load()`. If the current one has edits, keep it for undoing."""
    draft = _get_scenario_draft()
    try:
        scenario = load()
    except InputError as error:
        st.session_state["scenario_load_error"] = error.message
        return
    if draft != _ScenarioDraft.from_scenario(draft.base):
        client_session.update_draft({"replaced scenario": draft})
    client_session.update_draft({"scenario": _ScenarioDraft.from_scenario(scenario)})


def _set_yaml_mode(is_yaml: bool) -> None:
    """Switch between the fields and the YAML editor, unless the input is invalid."""
    try:
        scenario = _get_scenario_draft().to_scenario()
    except InputError:
        st.toast("Correct the error first. Your input is kept.")
        return
    yaml_text = _dump_scenario(scenario) if is_yaml else None
    draft = replace(_ScenarioDraft.from_scenario(scenario), yaml=yaml_text)
    client_session.update_draft({"scenario": draft})


def _dump_scenario(scenario: Scenario) -> str:
    settings = scenario.model_dump(mode="json", exclude_defaults=True)
    return dump_yaml({"name": scenario.name, **settings})


def _render_setting_fields(draft: _ScenarioDraft) -> None:
    def set_override(key: str, text: str) -> None:
        _update_scenario(overrides={**_get_scenario_draft().overrides, key: text.strip()})

    with st.container(horizontal=True):
        for key, (label, tooltip) in _SETTING_FIELDS.items():
            text = draft.overrides.get(key, str(attrgetter(key)(draft.base)))
            binding = fields.bind_widget(f"setting {key}", text, partial(set_override, key))
            st.text_input(label, help=tooltip, **binding)


def _render_arm_rows(draft: _ScenarioDraft) -> None:
    def add_arm() -> None:
        new_row = {"name": "", "cloud": Arm().cloud, "policy": Arm().policy}
        _update_scenario(arms=[*_get_scenario_draft().arms, new_row])

    st.markdown("**Arms.** The first is the control.")
    for index, row in enumerate(draft.arms):
        _render_arm_row(index, row)
    st.button("Add an arm", icon=":material/add:", on_click=add_arm)


def _render_arm_row(index: int, row: ArmRow) -> None:
    def set_field(key: str, text: str) -> None:
        arms = list(_get_scenario_draft().arms)
        arms[index] = {**arms[index], key: text.strip()}
        _update_scenario(arms=arms)

    def remove_arm() -> None:
        arms = _get_scenario_draft().arms
        _update_scenario(arms=[*arms[:index], *arms[index + 1 :]])

    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        for key in _ARM_FIELDS:
            text = "" if row.get(key) is None else str(row[key])
            _render_arm_field(index, key, text, partial(set_field, key))
        st.button(
            ":material/close:",
            key=f"remove arm {index}",
            help="Remove this arm",
            on_click=remove_arm,
            type="tertiary",
        )
    if other_settings := {key: value for key, value in row.items() if key not in _ARM_FIELDS}:
        st.caption(escape_markdown(f"Other settings: {dump_yaml(other_settings, inline=True)}"))


def _render_arm_field(index: int, key: str, text: str, on_change: fields.ChangeCallback) -> None:
    """Render one field. Only the first row shows labels; the others are for screen readers."""
    label, tooltip = _ARM_FIELDS[key]
    if index > 0 or key == "name":
        label = f"{label} of arm {index + 1}"
    widget_name = f"arm {index} {key}"
    widget_options: dict[str, Any] = {
        "help": tooltip,
        "label_visibility": "visible" if index == 0 else "collapsed",
    }
    if key in _ARM_FIELD_OPTIONS:
        options = [*_ARM_FIELD_OPTIONS[key], text]
        binding = fields.bind_selectbox(widget_name, options, text, on_change)
        st.selectbox(label, **widget_options, **binding)
    else:
        st.text_input(label, **widget_options, **fields.bind_widget(widget_name, text, on_change))
