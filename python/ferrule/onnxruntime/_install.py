"""Makes `import onnxruntime` give this package."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from ferrule.onnxruntime import _types

_NAME = "onnxruntime"
_CAPI_MODULES = ("_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state")


def add_package(name: str, members: dict[str, ModuleType]) -> ModuleType:
    package = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None, is_package=True)
    )
    vars(package).update(members)
    sys.modules.update(
        {name: package} | {f"{name}.{key}": module for key, module in members.items()}
    )
    return package


def add_capi(prefix: str) -> ModuleType:
    """Programs import the exceptions from the modules in which ONNX Runtime defines them."""
    return add_package(f"{prefix}.capi", dict.fromkeys(_CAPI_MODULES, sys.modules[__package__]))


def _distribution() -> object:
    import importlib.metadata  # It takes as long to import as all of Ferrule.

    class Distribution(importlib.metadata.Distribution):
        def read_text(self, filename: str) -> str | None:
            version = sys.modules[__package__].__version__
            return f"Name: {_NAME}\nVersion: {version}\n" if filename == "METADATA" else None

        def locate_file(self, path: object) -> Path:
            return Path(str(path))

    return Distribution()


class _Finder:
    """Supplies what lies around the runtime: the real package's tools, which are plain Python, and
    the record by which programs see that it is installed. It comes after the usual finders."""

    def __init__(self, real_folders: Sequence[str]) -> None:
        self._real_folders = real_folders

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.rpartition(".")[0] != _NAME:
            return None
        return importlib.machinery.PathFinder.find_spec(name, self._real_folders)

    def find_distributions(self, context: object = None) -> Iterable[object]:
        return [_distribution()] if getattr(context, "name", None) == _NAME else []


def install() -> None:
    """Make every later `import onnxruntime` in this process give Ferrule.

    Modules that have already imported the real package keep it.
    """
    own = sys.modules[__package__]
    if sys.modules.get(_NAME) is own:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]
    real = importlib.util.find_spec(_NAME)
    real_folders = list(real.submodule_search_locations or []) if real else []
    sys.meta_path.append(_Finder(real_folders))
    sys.modules[_NAME] = own
    add_capi(_NAME)
    if not real_folders:
        add_package(f"{_NAME}.transformers", {"io_binding_helper": _types})
