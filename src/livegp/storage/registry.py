"""The classes that a saved file may name. Nothing else is ever built or imported by loading."""

from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any, TypeVar

from livegp.storage.migrations.names import TAGS
from livegp.storage.tags import HOMES

Class = TypeVar("Class", bound=type)

_TAG_AT = {f"livegp.{home}": tag for tag, home in HOMES.items()}
_USERS_CLASSES: dict[str, type] = {}


class StorageError(ValueError):
    """A file is not a saved model that this release can open."""


def storable(cls: Class) -> Class:
    """Class decorator that lets instances be saved. It does not pass to subclasses; `Saveable` does."""
    if not _path(cls).startswith("livegp."):
        _USERS_CLASSES[_path(cls)] = cls
    return cls


def own_tag(cls: type) -> str | None:
    """Return the tag of one of livegp's saved classes, and None for any other class."""
    return _TAG_AT.get(_path(cls))


def inherited_tag(cls: type) -> str | None:
    """Return the tag whose versions and migrations apply to `cls`: its own, or that of its nearest base."""
    return next(filter(None, map(own_tag, cls.__mro__)), None)


def saved_name(cls: type) -> str:
    """Return the name under which instances are saved: a tag, or ``module:name`` for a user's class."""
    if own_tag(cls) is None and _path(cls) not in _USERS_CLASSES:
        raise TypeError(
            f"Cannot save a {cls.__module__}.{cls.__qualname__}. Keep plain values and arrays, "
            "or let the class inherit livegp.storage.Saveable."
        )
    return own_tag(cls) or _path(cls)


def find_class(name: str) -> tuple[type, str | None]:
    """Return the class saved as `name`, and the tag whose migrations apply. A user's class may have moved."""
    tag = TAGS.get(name, name)
    if tag in HOMES:
        return _class_at(HOMES[tag]), tag
    if name in TAGS:
        return SimpleNamespace, tag
    module, _, bare_name = name.partition(":")
    if not bare_name or module.startswith("livegp."):
        raise StorageError(f"it holds a {name}, which is not known here. Upgrade livegp.")
    found = [name] if name in _USERS_CLASSES else [path for path in _USERS_CLASSES if path.endswith(f":{bare_name}")]
    if len(found) != 1:
        raise StorageError(
            f"it holds a {bare_name} from {module}, which is not known here. "
            "Import the module that defines it before loading."
        )
    return _USERS_CLASSES[found[0]], inherited_tag(_USERS_CLASSES[found[0]])


@cache
def _class_at(home: str) -> Any:
    module, _, bare_name = home.partition(":")
    return getattr(import_module(f"livegp.{module}"), bare_name)


@cache
def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"
