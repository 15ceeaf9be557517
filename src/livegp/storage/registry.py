"""The classes that a saved file may name. Nothing else is ever built or imported by loading."""

import re
from contextlib import suppress
from importlib import import_module
from typing import TypeVar

import livegp

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {}
_OWN_MODULE = re.compile(r"livegp(\.[a-z]\w*)+", re.ASCII)


class StorageError(ValueError):
    """A file is not a saved model that this release can open."""


def storable(cls: Class) -> Class:
    """Class decorator that lets instances be saved. It does not pass to subclasses; `Saveable` does."""
    _CLASSES[_name(cls)] = cls
    return cls


def saved_name(cls: type) -> str:
    """The name under which instances of `cls` are saved."""
    if _name(cls) not in _CLASSES:
        raise TypeError(
            f"Cannot save a {cls.__module__}.{cls.__qualname__}. Keep plain values and arrays, "
            "or let the class inherit livegp.storage.Saveable."
        )
    return _name(cls)


def find_class(name: str) -> type:
    """The class saved as `name`, or the only one of that name if it has since moved to another module."""
    module, _, bare_name = name.partition(":")
    if name not in _CLASSES and _OWN_MODULE.fullmatch(module):
        with suppress(ModuleNotFoundError):
            import_module(module)
    if name in _CLASSES:
        return _CLASSES[name]
    if _is_own(name):
        for public_name in livegp.__all__:  # every class of ours is imported by some public name
            with suppress(ImportError):
                getattr(livegp, public_name)
    moved = [key for key in _CLASSES if key.partition(":")[2] == bare_name and _is_own(key) == _is_own(name)]
    if len(moved) == 1:
        return _CLASSES[moved[0]]
    remedy = "Upgrade livegp." if _is_own(name) else "Import the module that defines it before loading."
    raise StorageError(f"it holds a {bare_name} from {module}, which is not known here. {remedy}")


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _is_own(name: str) -> bool:
    return name.startswith("livegp.")
