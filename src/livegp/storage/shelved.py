"""Many values by key, of which few are in memory, and the saving of an object that holds them."""

import json
import struct
import zlib
from collections.abc import Iterator, MutableMapping
from hashlib import blake2b
from typing import Any

import numpy as np

from livegp.storage.codec import FORMAT_VERSION, Decoder, Encoder, check_version
from livegp.storage.registry import StorageError
from livegp.storage.shelf import Entry, Shelf

_HEAD, _VALUE, _ARRAY = "head", "key ", "array "  # how the names of a shelf's entries start
_LARGE_BYTES = 1 << 13  # of an array that is worth an entry of its own
_LENGTH, _FRAME = struct.Struct("<Q"), struct.Struct("<cI")
_ZSTD = b"Z"  # with which no zlib stream starts


def pack(value: Any, encoder: Encoder | None = None) -> bytes:
    """A value as bytes that hold no pickle, and next to nothing for its zeros."""
    encoder = encoder or Encoder()
    manifest = {"format_version": FORMAT_VERSION, "value": encoder.encode(value)}
    text = json.dumps(manifest, separators=(",", ":"), check_circular=False).encode()
    contents = encoder.joined(before=_LENGTH.pack(len(text)) + text)
    body = _LENGTH.pack(len(contents)) + _zstd().compress(contents, asbytes=True)
    return _FRAME.pack(_ZSTD, zlib.crc32(body)) + body


def unpack(packed: bytes, decoder: Any = Decoder) -> Any:
    """Undo `pack`."""
    contents = memoryview(_expanded(packed))
    end = _LENGTH.size + _LENGTH.unpack_from(contents)[0]
    manifest = json.loads(bytes(contents[_LENGTH.size : end]))
    check_version(manifest["format_version"])
    return decoder(contents[end:]).decode(manifest["value"])


def _expanded(packed: bytes) -> bytes:
    if not packed.startswith(_ZSTD):
        return zlib.decompress(packed)
    body = memoryview(packed)[_FRAME.size :]
    if _FRAME.pack(_ZSTD, zlib.crc32(body)) != packed[: _FRAME.size]:
        raise ValueError("wrong checksum")
    return _zstd().decompress(body[_LENGTH.size :], _LENGTH.unpack_from(body)[0], asbytes=True)


def _zstd() -> Any:
    from pyarrow import Codec

    return Codec("zstd", 1)


class Shelved(MutableMapping[Any, Any]):
    """Each value is awake, packed in memory, or on a shelf, and has a method `note` that sums it up as plain data.

    Looking one up changes nothing, and gives a copy unless it is awake. A value that is changed must be assigned.
    """

    def __init__(self, shelf: Shelf | None = None) -> None:
        self.shelf, self.awake = shelf or Shelf(), dict[Any, Any]()
        stored = ((name, entry) for name, entry in self.shelf.index.items() if name.startswith(_VALUE))
        self._notes: dict[Any, Any] = {name.removeprefix(_VALUE): entry[2] for name, entry in stored}
        self._unsaved: dict[Any, bytes | None] = {}  # None for those that are awake

    def __len__(self) -> int:
        return len(self._notes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._notes)

    def __contains__(self, key: object) -> bool:
        return key in self._notes

    def __getitem__(self, key: Any) -> Any:
        if key in self.awake:
            return self.awake[key]
        if key not in self:
            raise KeyError(key)
        try:
            return unpack(self.packed(key))
        except (zlib.error, ValueError) as error:
            reason = error if isinstance(error, StorageError) else f"it is damaged ({error}). Restore it from a backup."
            raise StorageError(f"Cannot load the model of {key!r} from the state: {reason}") from error

    def __setitem__(self, key: Any, value: Any) -> None:
        self.awake[key], self._unsaved[key], self._notes[key] = value, None, None

    def __delitem__(self, key: Any) -> None:
        raise TypeError("Keys stay.")

    def note(self, key: Any) -> Any:
        """A value's note, which costs no loading."""
        return self._notes[key] or self.awake[key].note()

    def packed(self, key: Any) -> bytes:
        """A value as `pack` gives it."""
        return (self._unsaved[key] or pack(self.awake[key])) if key in self._unsaved else self.shelf.read(_VALUE + key)

    def put_packed(self, key: Any, packed: bytes, note: Any) -> None:
        """Assign a value that is packed."""
        self._unsaved[key], self._notes[key] = packed, note
        self.awake.pop(key, None)

    def save(self, path: str, head: Any) -> None:
        """Save the values that have changed, and `head`, which holds this mapping and has a method `loadable`."""
        encoder = _HeadEncoder(self.shelf)
        changed = {_VALUE + key: (self.packed(key), self.note(key)) for key in self if key in self._unsaved}
        changed[_HEAD] = pack(head, encoder), None
        dropped = [name for name in self.shelf.index if name.startswith(_ARRAY) and name not in encoder.used]
        self.shelf.commit(path, changed | encoder.new, dropped)
        self._notes |= {key: changed[_VALUE + key][1] for key in self._unsaved}
        self._unsaved = {}


def read_head(path: str) -> Any:
    """What `Shelved.save` saved. The values stay in the file until they are asked for."""
    shelf = Shelf(path)
    return unpack(shelf.read(_HEAD), lambda data: _HeadDecoder(data, shelf))


class _HeadEncoder(Encoder):
    """Names each large array after its contents, so that one which has not changed is not written again."""

    def __init__(self, shelf: Shelf) -> None:
        super().__init__()
        self._shelf, self.used, self.new = shelf, set[str](), dict[str, Entry]()

    def _changeable(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Shelved):
            return {"is": "shelved"}
        if type(value) is not np.ndarray or value.nbytes < _LARGE_BYTES or value.dtype.hasobject:
            return super()._changeable(value)
        form = repr((value.dtype, value.shape, np.isfortran(value))).encode()
        self.used.add(name := _ARRAY + blake2b(form + value.tobytes(), digest_size=16).hexdigest())
        if name not in self._shelf.index:
            self.new[name] = pack(value), None
        return {"is": "entry", "name": name}


class _HeadDecoder(Decoder):
    def __init__(self, data: bytes, shelf: Shelf) -> None:
        super().__init__(data)
        self._shelf = shelf

    def _build(self, node: dict[str, Any]) -> Any:
        if node["is"] == "entry":
            return unpack(self._shelf.read(node["name"]))
        return Shelved(self._shelf) if node["is"] == "shelved" else super()._build(node)
