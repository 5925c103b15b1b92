"""Waits for someone else to import a module that is too slow for us to."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def after_import(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call back with the module as soon as it has run, which may be now."""

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            callback(module)

    class Finder:
        def find_spec(
            self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            spec = PathFinder.find_spec(fullname, path) if fullname == name else None
            if spec is None or not isinstance(spec.loader, SourceFileLoader):
                return None
            spec.loader = Loader(fullname, spec.loader.path)
            return spec

    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, Finder())
