"""One call at a time on a model, whichever threads make them."""

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from inspect import isfunction
from threading import RLock
from typing import Any

from livegp.storage import Saveable


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: "Locked", *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **options)

    return call


class Locked(Saveable):
    """Holds a lock through saving, and through every public method and property of a subclass.

    Predicting needs it too, as it writes to scratch space.
    """

    __slots__ = ("_lock",)  # outside `__dict__`, which is saved and may be put back
    _lock: RLock
    _LOCK_THEMSELVES = ("predict_one", "learn_one")  # a wrapper would cost them a tenth of their time

    def __new__(cls, *_: Any, **__: Any) -> Any:
        instance = super().__new__(cls)
        instance._lock = RLock()
        return instance

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, member in list(vars(cls).items()):
            if name.startswith("_") or name in cls._LOCK_THEMSELVES:
                continue
            if isfunction(member):
                setattr(cls, name, _locked(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(_locked(member.fget)))

    def __getstate__(self) -> dict[str, Any]:
        return dict(self.__dict__)

    def __setstate__(self, state: Any) -> None:
        self._lock = RLock()  # loading does not call `__new__`
        super().__setstate__(state)

    save = _locked(Saveable.save)

    def __reduce_ex__(self, protocol: Any) -> Any:
        with self._lock:  # the pickler reads foreign values, such as random generators, after this returns
            rebuild, (tree, data, foreign) = super().__reduce_ex__(protocol)
            return rebuild, (tree, data, deepcopy(foreign))
