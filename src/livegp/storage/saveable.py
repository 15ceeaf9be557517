"""The base of everything that users save, pickle or copy."""

import os
from typing import Any

from livegp.storage.archive import write_archive
from livegp.storage.codec import Current, Decoder, Encoder, set_attributes
from livegp.storage.migrations import upgraded
from livegp.storage.registry import inherited_tag, storable


class Saveable:
    """Gives `save`, and lets instances of every subclass be stored inside other saved objects.

    What `__getstate__` returns is saved: by default, all attributes. Loading does not call `__init__`.
    """

    __slots__ = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        storable(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this object to one file, atomically. `livegp.load(path)` continues exactly where it stood."""
        write_archive(path, self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle livegp's classes by tag and version, so that a pickle outlives a move as a saved file does."""
        if not inherited_tag(type(self)):
            return super().__reduce_ex__(protocol)
        foreign: list[Any] = []
        encoder = Encoder(foreign)
        return unpickled, (encoder.encode(self), encoder.joined(), foreign)

    def __setstate__(self, state: Any) -> None:
        self._restore(state if isinstance(state, Current) else upgraded(inherited_tag(type(self)), 1, state))

    def _restore(self, state: Any) -> None:
        """Undo `__getstate__`. livegp's classes override this, and so never see an earlier version's state."""
        set_attributes(self, state)


def unpickled(tree: Any, data: bytes, foreign: list[Any]) -> Any:
    """Rebuild what `Saveable` pickled."""
    return Decoder(data, foreign).decode(tree)


unpickled.__module__ = "livegp.storage"  # pickles name it, so it goes by the path that the manual fixes
