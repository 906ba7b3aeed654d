"""Keeps the module paths and names of earlier releases importable. `compat_table` says where each has gone.

Importing `pillion` installs one finder, which acts only on the paths in that table:

- An old module path gives the very module that succeeded it, so both paths share their classes and their state.
- A path without a single successor gives an empty package, through which old modules and names can be imported.
- Old names are added to the module that the old path gives. Reading or assigning one reaches its successor.

The shim imports this at every start, so it imports next to nothing.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from pillion.compat_table import MOVED_MODULES, MOVED_NAMES, WITHOUT_SUCCESSOR

# By the module's present name: each of its old names, and the module and name of the successor.
_successors: dict[str, dict[str, tuple[str, str]]] = {}
# By module and old name: the values that assignments to that name have replaced, oldest first.
_replaced: dict[tuple[str, str], list[object]] = {}


class _ModuleWithOldNames(ModuleType):
    """A module whose old names are not stored in it, so that they always show what their successors hold."""

    @property
    def __all__(self) -> list[str]:
        """What `import *` takes, which must include the old names."""
        names = [*vars(self).get("__all__", vars(self)), *_successors[self.__name__]]
        return [name for name in names if not name.startswith("_")]

    def __getattr__(self, name: str) -> object:
        if name not in _successors[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(*_successor_of(self, name))

    def __setattr__(self, name: str, value: object) -> None:
        # Importing a submodule assigns it to its package, and that may have the name of an old function.
        if name in _successors[self.__name__] and not isinstance(value, ModuleType):
            _replaced.setdefault((self.__name__, name), []).append(getattr(self, name))
            setattr(*_successor_of(self, name), value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        # `mock.patch` and pytest's `monkeypatch` undo an assignment to a name that is not stored by deleting that name.
        if replaced := _replaced.get((self.__name__, name)):
            setattr(*_successor_of(self, name), replaced.pop())
        else:
            super().__delattr__(name)


def _successor_of(module: ModuleType, old_name: str) -> tuple[ModuleType, str]:
    path, name = _successors[module.__name__][old_name]
    return import_module(path), name


def _add_old_names(module: ModuleType, old_path: str) -> None:
    successors = _successors.setdefault(module.__name__, {})
    for name, target in MOVED_NAMES.get(old_path, {}).items():
        class_name, _, attribute = name.rpartition(".")
        if class_name:
            setattr(getattr(module, class_name), attribute, _forwarding_property(target))
        else:
            new_module, _, new_name = target.rpartition(":")
            successors[name] = (new_module or module.__name__, new_name)
            module.__class__ = _ModuleWithOldNames


def _forwarding_property(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))


class _KeptModuleLoader(SourceFileLoader):
    """Loads a module that is still at its old path, but has lost some of its names."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_old_names(module, self.name)


class _MovedModuleLoader(SourceFileLoader):
    """Answers an old path with the module's successor. `python -m` runs the successor's code."""

    def exec_module(self, module: ModuleType) -> None:
        successor = import_module(MOVED_MODULES[self.name])
        _add_old_names(successor, self.name)
        sys.modules[self.name] = successor

    def get_code(self, fullname: str) -> CodeType | None:
        from importlib.util import find_spec

        spec = find_spec(MOVED_MODULES[fullname])
        assert spec
        assert isinstance(spec.loader, SourceFileLoader)
        return spec.loader.get_code(spec.name)


class _EmptyPackageLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        _add_old_names(module, self.name)


class _Finder:
    def find_spec(self, name: str, path: "list[str] | None", target: ModuleType | None = None) -> ModuleSpec | None:
        if name in MOVED_MODULES:
            return ModuleSpec(name, _MovedModuleLoader(name, __file__))
        if name in WITHOUT_SUCCESSOR:
            return ModuleSpec(name, _EmptyPackageLoader(name, __file__), is_package=True)
        if name not in MOVED_NAMES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _KeptModuleLoader(name, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
