"""Find, instantiate and copy the plug-ins that a scenario refers to."""

import copy
from importlib.metadata import entry_points
from typing import Any

import cloudpickle

from cygnet.plugins import Plugins
from scenarios.errors import InputError, format_suggestion
from scenarios.models import PLUGIN_PREFIX

_ENTRY_POINT_GROUP = "cygnet.plugins"


def load_plugin(reference: str, plugins: Plugins, required_methods: tuple[str, ...]) -> Any:
    """Return a new copy of the plug-in that `reference`, such as "plugin:mine", names.

    `plugins` takes precedence over installed entry points. A class is instantiated without
    arguments.

    Raises:
        InputError: The plug-in is unknown, cannot be loaded or pickled, or lacks a method.
    """
    name = reference.removeprefix(PLUGIN_PREFIX)
    installed = entry_points(group=_ENTRY_POINT_GROUP)
    if name not in plugins and name not in installed.names:
        if known_names := [*plugins, *sorted(installed.names)]:
            hint = format_suggestion(name, known_names)
        else:
            hint = "Install its package, or pass it in `plugins` from Python."
        raise InputError(f"{reference}: there is no such plug-in. {hint}")
    try:
        class_or_instance = plugins[name] if name in plugins else installed[name].load()
        plugin = class_or_instance() if isinstance(class_or_instance, type) else class_or_instance
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(f"{reference}: cannot be loaded ({error}).") from error
    for method in required_methods:
        if not callable(getattr(plugin, method, None)):
            raise InputError(
                f"{reference}: has no method '{method}'. "
                "Subclass a class such as CustomRanker or Policy from cygnet.plugins."
            )
    return copy_picklable_plugin(reference, plugin)


def copy_picklable_plugin[Plugin](reference: str, plugin: Plugin) -> Plugin:
    """Return a deep copy of `plugin`, or raise `InputError` if it cannot be pickled.

    The check also runs without worker processes, so that the error does not depend on `workers`.
    """
    try:
        cloudpickle.dumps(plugin)
        return copy.deepcopy(plugin)
    except Exception as error:  # Pickling runs the plug-in's code, which can raise anything.
        raise InputError(
            f"{reference}: cannot be pickled ({error}). Each arm and worker gets a copy, so open "
            "files, locks and inference sessions on first use instead."
        ) from error
