"""Cygnet: a device-cloud recommendation simulator and A/B testing harness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import cygnet.package_finder  # noqa: F401  # isort: skip

import cloud  # noqa: F401 (turns off ONNX Runtime's telemetry before it loads)
from scenarios.errors import CygnetError, InputError, OutOfMemoryError, WorkerKilledError

if TYPE_CHECKING:
    from cygnet.commands.analyze import analyze as analyze
    from cygnet.commands.calibrate import calibrate as calibrate
    from cygnet.commands.check_models import check_models as check_models
    from cygnet.commands.compare import compare as compare
    from cygnet.commands.dashboard import dashboard as dashboard
    from cygnet.commands.demo import demo as demo
    from cygnet.commands.diagnose import diagnose as diagnose
    from cygnet.commands.env import env as env
    from cygnet.commands.evaluate import evaluate as evaluate
    from cygnet.commands.export import export as export
    from cygnet.commands.init import init as init
    from cygnet.commands.open_run import open_run as open_run
    from cygnet.commands.open_sweep import open_sweep as open_sweep
    from cygnet.commands.power import power as power
    from cygnet.commands.replay import replay as replay
    from cygnet.commands.run import run as run
    from cygnet.commands.sweep import sweep as sweep
    from cygnet.results.runs import Run as Run
    from cygnet.results.sweeps import Sweep as Sweep

# Imported on first use, so that `cygnet --help` and the workers start quickly.
_COMMANDS = (
    *("analyze", "calibrate", "check_models", "compare", "dashboard", "demo", "diagnose", "env"),
    *("evaluate", "export", "init", "open_run", "open_sweep", "power", "replay", "run", "sweep"),
)
_MODULE_BY_NAME = {
    **{name: f"commands.{name}" for name in _COMMANDS},
    "Run": "results.runs",
    "Sweep": "results.sweeps",
}
__all__ = ["CygnetError", "InputError", "OutOfMemoryError", "WorkerKilledError"]
__all__ += _MODULE_BY_NAME


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'cygnet' has no attribute '{name}'")
    return getattr(import_module(f"cygnet.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
