"""Many values by key, of which few are in memory, and the saving of an object that holds them."""

import json
import struct
import zlib
from collections.abc import Iterator, MutableMapping
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from livegp.storage.codec import FORMAT_VERSION, Decoder, Encoder, check_version
from livegp.storage.registry import StorageError
from livegp.storage.shelf import Entry, Shelf
from livegp.storage.stash import Stash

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
    """Each value is awake, packed in the `stash`, or on a shelf. Its method `note` sums it up as plain data.

    Looking one up changes nothing, and gives a copy unless it is awake. A value that is changed must be assigned.
    """

    def __init__(self, shelf: Shelf | None = None) -> None:
        self.shelf, self.stash, self.awake = shelf or Shelf(), Stash(), dict[Any, Any]()
        stored = ((name, entry) for name, entry in self.shelf.index.items() if name.startswith(_VALUE))
        self._notes: dict[Any, Any] = {name.removeprefix(_VALUE): entry[2] for name, entry in stored}
        self._unsaved: dict[Any, int | None] = {}  # their numbers in the stash, or None for those that are awake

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
        self._change(key, None, None)
        self.awake[key] = value

    def __delitem__(self, key: Any) -> None:
        raise TypeError("Keys stay.")

    def note(self, key: Any) -> Any:
        """A value's note, which costs no loading."""
        return self._notes[key] or self.awake[key].note()

    def packed(self, key: Any) -> bytes:
        """A value as `pack` gives it."""
        if key not in self._unsaved:
            return self.shelf.read(_VALUE + key)
        return pack(self.awake[key]) if (number := self._unsaved[key]) is None else self.stash.get(number)

    def put_stashed(self, key: Any, number: int, note: Any) -> None:
        """Assign a value that has been packed and put in the `stash`."""
        self._change(key, number, note)
        self.awake.pop(key, None)

    def _change(self, key: Any, number: int | None, note: Any) -> None:
        former, self._unsaved[key], self._notes[key] = self._unsaved.get(key), number, note
        if former is not None:
            self.stash.drop(former)

    def save(self, path: str, head: Any) -> None:
        """Save the values that have changed, and `head`, which holds this mapping and has a method `loadable`."""
        encoder = _HeadEncoder(self.shelf)
        keys = [key for key in self if key in self._unsaved]
        changed: dict[str, Entry] = {_VALUE + key: (partial(self.packed, key), self.note(key)) for key in keys}
        changed[_HEAD] = pack(head, encoder), None
        dropped = [name for name in self.shelf.index if name.startswith(_ARRAY) and name not in encoder.used]
        self.shelf.commit(path, changed | encoder.new, dropped)
        self._notes |= {key: changed[_VALUE + key][1] for key in self._unsaved}
        self._unsaved, self.stash = {}, Stash()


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
