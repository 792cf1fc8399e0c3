"""Keeps a user's own `bench.py`, `synth.py` or `encoders.py` from being executed in place of our packages.

Python puts the script's directory, or the working directory, before the installed packages. If a file there has one
of these names, a directory of three shim modules goes before it on `sys.path`. Worker processes inherit that path.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import NoReturn

PACKAGE_NAMES = ("bench", "encoders", "synth")
INSTALL_DIRECTORY = Path(__file__).resolve().parents[1]
SHIM_DIRECTORY = Path(__file__).resolve().with_name("import_shims")


def protect_packages() -> None:
    """Import our top-level packages, whatever else on `sys.path` has their names.

    Raises:
        ImportError: If another module with one of these names has already been imported.
    """
    for name in PACKAGE_NAMES:
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
            if not _is_own_file(name, origin):
                raise ImportError(_describe_conflict(name, origin or repr(sys.modules[name])))
            continue
        if _find_shadowing_file(name) and sys.path[0] != str(SHIM_DIRECTORY):
            sys.path.insert(0, str(SHIM_DIRECTORY))
        import_module(name)


def replace_shim(name: str) -> None:
    """Put our package `name` into `sys.modules`, in place of the shim that is being imported."""
    spec = PathFinder.find_spec(name, [str(INSTALL_DIRECTORY)])
    assert spec is not None and spec.loader is not None
    package = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(package)
    shadowing_file = _find_shadowing_file(name)

    def raise_missing_attribute(attribute: str) -> NoReturn:
        """The user has imported `name` and expects their own file. A submodule is still imported as usual."""
        if attribute.startswith("_") or PathFinder.find_spec(attribute, package.__path__):
            raise AttributeError(f"module '{name}' has no attribute '{attribute}'")
        raise ImportError(_describe_conflict(name, shadowing_file))

    if shadowing_file:
        vars(package)["__getattr__"] = raise_missing_attribute


def _find_shadowing_file(name: str) -> str | None:
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if entry != str(SHIM_DIRECTORY)])
    if spec is None or spec.origin is None or _is_own_file(name, spec.origin):
        return None
    return spec.origin


def _is_own_file(name: str, path: str | None) -> bool:
    return path is not None and Path(path).resolve().parent in (INSTALL_DIRECTORY / name, SHIM_DIRECTORY)


def _describe_conflict(name: str, path: str | None) -> str:
    return f"{path} has the same name as streasoner's package '{name}', so only one can be imported; rename it"
