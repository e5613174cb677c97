"""Widgets whose values are stored outside them: in the URL for a view, or in a form's draft.

Streamlit discards a widget's state as soon as a script run does not render it.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

import streamlit as st

from dashboard import client_session
from dashboard.text import escape_markdown

ChangeCallback = Callable[[Any], None]
SelectOptions = Sequence[str] | Mapping[str, str]
"""The values to choose from, or a mapping from each value to its label."""


def bind_widget(
    name: str, value: object, on_change: ChangeCallback, value_keyword: str = "value"
) -> dict[str, Any]:
    """Return the keyword arguments that make a widget show `value` and report changes to it.

    `value` is passed as the widget's default, under `value_keyword`. If it was changed outside the
    widget, the widget gets a new key, which recreates it. Assigning to `st.session_state` would be
    unreliable: that value is sent only once, and a busy browser that misses it replies with the
    default.
    """
    state = st.session_state
    binding_key = f"binding {name}"
    version, bound_value = state.get(binding_key, (0, value))
    if bound_value != value:
        version += 1
    state[binding_key] = (version, value)
    widget_key = f"{name} {version}"

    def handle_change() -> None:
        current_version, current_value = state[binding_key]
        if current_version == version and current_value != state[widget_key]:
            state[binding_key] = (version, state[widget_key])
            on_change(state[widget_key])

    return {"key": widget_key, "on_change": handle_change, value_keyword: value}


def bind_selectbox(
    name: str, options: SelectOptions, value: str | None, on_change: ChangeCallback
) -> dict[str, Any]:
    """Return the arguments of `bind_widget` for a selectbox, including its options.

    The browser identifies an option by its label, so each set of labels gets its own widget key.
    """
    labels = _get_option_labels(options)
    arguments = bind_widget(f"{name} {hash(tuple(labels.values()))}", value, on_change)
    del arguments["value"]
    values = list(labels)
    index = values.index(value) if value in values else None
    return arguments | {"options": values, "format_func": labels.__getitem__, "index": index}


def make_query_param_setter(name: str) -> ChangeCallback:
    return lambda value: st.query_params.update({name: str(value)})


def bind_query_param(name: str, value: object, value_keyword: str = "value") -> dict[str, Any]:
    """Return the arguments of a widget that writes its changes to the query parameter `name`."""
    return bind_widget(name, value, make_query_param_setter(name), value_keyword)


def get_url_option(name: str, options: SelectOptions) -> str | None:
    """Return the query parameter `name`, or None if it is not one of `options`."""
    value = st.query_params.get(name)
    return value if value is not None and value in options else None


def render_url_selectbox(
    label: str,
    options: SelectOptions,
    name: str,
    tooltip: str | None = None,
    default: str | None = None,
) -> str:
    """Render a selectbox for the query parameter `name`, and return the selected value.

    The first option is the default, unless `default` is one of `options`.
    """
    if default is None or default not in options:
        default = next(iter(options))
    value = get_url_option(name, options) or default
    binding = bind_selectbox(name, options, value, make_query_param_setter(name))
    return str(st.selectbox(label, help=tooltip, **binding))


def render_url_toggle(
    label: str, name: str, default: bool = False, tooltip: str | None = None
) -> bool:
    """Render a toggle for the query parameter `name`, and return whether it is on."""
    is_on = st.query_params.get(name, str(default)).lower() not in ("false", "0", "")
    return st.toggle(label, help=tooltip, **bind_query_param(name, is_on))


def bind_draft_field(name: str, default: object = None) -> dict[str, Any]:
    """Return the arguments of a widget whose value is the draft's entry `name`."""
    value = client_session.get_draft().get(name, default)
    return bind_widget(f"draft {name}", value, _make_draft_setter(name))


def render_draft_text_input(label: str, name: str, **widget_options: Any) -> str:
    """Render a text input for the draft's entry `name`, and return its stripped text."""
    text: str = st.text_input(label, **widget_options, **bind_draft_field(name, ""))
    return text.strip()


def render_draft_selectbox(
    label: str,
    options: SelectOptions,
    name: str,
    default: str | None = None,
    unset_label: str = "",
    **widget_options: Any,
) -> str | None:
    """Render a selectbox for the draft's entry `name`, and return its value, or None if unset.

    `unset_label` adds a first option that stands for None. A drafted value that is not in `options`
    is reported to the user and stays in the draft, since the next file may have it again.
    """
    labels = dict(_get_option_labels(options))
    if unset_label:
        labels = {"": unset_label} | labels
    value = client_session.get_draft().get(name, default or "")
    if value and value not in labels:
        _render_unavailable_values(label, [value])
        value = default or ""
    binding = bind_selectbox(f"draft {name}", labels, value, _make_draft_setter(name))
    return st.selectbox(label, **widget_options, **binding) or None


def render_draft_multiselect(
    label: str,
    options: Sequence[str],
    name: str,
    accept_new_options: bool = False,
    **widget_options: Any,
) -> list[str]:
    """Render a multiselect for the draft's entry `name`, and return the selected values."""
    drafted_values = client_session.get_draft().get(name, [])
    if accept_new_options:
        options = [*options, *drafted_values]
    options = list(dict.fromkeys(options))
    _render_unavailable_values(label, [value for value in drafted_values if value not in options])
    selected_values = [value for value in drafted_values if value in options]
    binding = bind_widget(f"draft {name}", selected_values, _make_draft_setter(name), "default")
    return st.multiselect(
        label, options, accept_new_options=accept_new_options, **widget_options, **binding
    )


def render_draft_date_input(label: str, name: str, **widget_options: Any) -> date | None:
    """Render an optional date input for the draft's entry `name`, and return its value."""
    selected_date: date | None = st.date_input(label, **widget_options, **bind_draft_field(name))
    if selected_date:
        # Streamlit does not let the user clear a date input that has a default.
        st.button(
            ":material/close:",
            key=f"clear {name}",
            help="Clear this date",
            on_click=partial(_make_draft_setter(name), None),
            type="tertiary",
        )
    return selected_date


def _get_option_labels(options: SelectOptions) -> Mapping[str, str]:
    return options if isinstance(options, Mapping) else {value: value for value in options}


def _make_draft_setter(name: str) -> ChangeCallback:
    return lambda value: client_session.update_draft({name: value})


def _render_unavailable_values(label: str, values: Sequence[str]) -> None:
    if values:
        text = f"{label}: your earlier choice ({', '.join(values)}) is not available now."
        st.caption(escape_markdown(text))
