"""Open pickles that name a class by a module which no longer exists.

Unpickling imports that module, so the import system is given one, made from the table of old names.
"""

from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from livegp.storage.codec import restore
from livegp.storage.migrations import STEPS, upgraded
from livegp.storage.migrations.names import FIELDS, TAGS
from livegp.storage.registry import find_class


def find_spec(module: str) -> ModuleSpec | None:
    """Describe a module, or a package of modules, that once held saved classes."""
    held = any(name.startswith((f"{module}:", f"{module}.")) for name in TAGS)
    return ModuleSpec(module, _Loader(), is_package=True) if held else None


class _Loader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_old_class, module.__name__)


def _old_class(module: str, name: str) -> type:
    """Return a class that unpickles version 1 into today's object."""
    if f"{module}:{name}" not in TAGS:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    cls, tag = find_class(f"{module}:{name}")
    if tag in FIELDS and (tag in STEPS or cls is SimpleNamespace):

        def build(_: type, *values: Any) -> Any:
            return cls(**upgraded(tag, 1, dict(zip(FIELDS[tag].split(), values, strict=True))))

        return type(name, (), {"__new__": build})
    if tag not in STEPS:
        return cls

    def fill(instance: Any, state: Any) -> None:
        object.__setattr__(instance, "__class__", cls)
        restore(instance, upgraded(tag, 1, state))

    return type(name, (cls,), {"__slots__": (), "__setstate__": fill})
