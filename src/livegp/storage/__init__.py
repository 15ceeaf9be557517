"""Saving and loading: one versioned file, written atomically, with no pickle inside."""

from livegp.storage.archive import FORMAT_VERSION, Archive, is_archive, load, read_archive, write_archive
from livegp.storage.atomic import atomic_write
from livegp.storage.registry import StorageError, storable
from livegp.storage.saveable import Saveable, unpickled

__all__ = [
    "FORMAT_VERSION",
    "Archive",
    "Saveable",
    "StorageError",
    "atomic_write",
    "is_archive",
    "load",
    "read_archive",
    "storable",
    "unpickled",
    "write_archive",
]
