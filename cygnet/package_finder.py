"""An import hook that loads Cygnet's other top-level packages from the directory of this one.

Their names are common words, so a user's own `device.py` or `sim/` could otherwise shadow them.
Importing this module installs the hook.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE_NAMES = ("scenarios", "sim", "cloud", "device", "controller")
_SOURCE_ROOT = Path(__file__).parents[1]


class _SiblingPackageFinder:
    """A meta path finder that searches only `_SOURCE_ROOT` for `_PACKAGE_NAMES`."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_SOURCE_ROOT)]) if name in _PACKAGE_NAMES else None


def _check_imported_modules() -> None:
    """Raise `ImportError` if another module was already imported under one of `_PACKAGE_NAMES`."""
    for name in sys.modules.keys() & _PACKAGE_NAMES:
        module_path = getattr(sys.modules[name], "__file__", None)
        if not module_path or Path(module_path).resolve().parent != (_SOURCE_ROOT / name).resolve():
            raise ImportError(
                f"Cygnet has a package named `{name}`, but {module_path or 'another module'} was "
                "already imported under that name. Rename your module."
            )


_check_imported_modules()
sys.meta_path.insert(0, _SiblingPackageFinder)
