"""Python values to and from a JSON tree plus one block of array bytes.

JSON's own scalars stand for themselves. Any other value is an object whose "is" names its kind.
A changeable value has an "id", and its later appearances refer to that, so sharing survives.
"""

import json
import math
from collections import deque
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from enum import Enum
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from livegp.storage.migrations import upgraded, version_of
from livegp.storage.registry import StorageError, find_class, inherited_tag, own_tag, saved_name

FORMAT_VERSION = 3

_SCALARS = frozenset([type(None), bool, int, str])
_ARRAYS = frozenset([np.ndarray, np.recarray, np.memmap])
_CHANGEABLE = _ARRAYS | {list, dict, deque}
_COPIED_BYTES = 1 << 13  # up to which a copy of an array costs less than a view
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def check_version(version: int) -> None:
    """Refuse a format that is newer than this release."""
    if version > FORMAT_VERSION:
        raise StorageError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade livegp."
        )


class Current(dict):
    """Attributes that the decoder has brought up to date, unlike those which an old pickle hands to `__setstate__`."""


def restore(instance: Any, state: Any) -> None:
    """Give a blank `instance` its up-to-date state."""
    if state is not None and hasattr(instance, "__setstate__"):
        instance.__setstate__(Current(state) if type(state) is dict else state)
    else:
        set_attributes(instance, state)


def set_attributes(instance: Any, state: Any) -> None:
    """Undo the default `__getstate__`, whose result is a pair where there are ``__slots__``."""
    for attributes in state if isinstance(state, tuple) else [state]:
        for name, value in (attributes or {}).items():
            if name.startswith("__"):
                raise ValueError(f"special attribute {name}")
            object.__setattr__(instance, name, value)


class Encoder:
    """Turns values into JSON trees, and collects their arrays' bytes.

    For a pickle, the list `foreign` collects what the tree only points to: values that are neither plain nor livegp's.
    """

    def __init__(self, foreign: list[Any] | None = None) -> None:
        self._foreign, self._parts, self._size = foreign, list[Any](), 0
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that its id() is not reused

    def joined(self, before: bytes = b"", multiple: int = 1) -> bytes:
        """The arrays' bytes so far, padded with zeros to a `multiple`. No array may have changed since its `encode`."""
        return b"".join([before, *self._parts, bytes(-self._size % multiple)])

    def encode(self, value: Any) -> Any:
        kind: type = type(value)
        if kind in _SCALARS:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"is": "float", "text": repr(value)}
        if kind in _CHANGEABLE or _is_own_object(kind):
            return self._shared(value)
        if kind is tuple:
            return {"is": "tuple", "items": self._each(value)}
        if self._foreign is not None and not inherited_tag(kind):
            return self._pointer(value)
        if isinstance(value, np.generic):
            return self._array("scalar", np.asarray(value))
        if isinstance(value, date):
            return {"is": "datetime" if isinstance(value, datetime) else "date", "text": value.isoformat()}
        if isinstance(value, timedelta):
            return {"is": "timedelta", "items": [value.days, value.seconds, value.microseconds]}
        if kind is bytes:
            return {"is": "bytes", "text": value.hex()}
        if kind is frozenset:
            return {"is": "frozenset", "items": self._each(sorted(value, key=repr))}
        if isinstance(value, Enum):
            return {"is": "enum", "class": saved_name(kind), "text": value.name}
        if isinstance(value, tuple):
            return {"is": "record", **self._class(kind), "fields": self.encode(value._asdict())}  # type: ignore[attr-defined]
        return self._shared(value)

    def _shared(self, value: Any) -> dict[str, Any]:
        if id(value) in self._seen:
            return {"is": "same", "id": self._seen[id(value)][0]}
        number = len(self._seen)
        self._seen[id(value)] = number, value
        node = self._changeable(value)
        node["id"] = number
        return node

    def _changeable(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if kind in _ARRAYS:
            return self._array("array", value)
        if kind is list:
            return {"is": "list", "items": self._each(value)}
        if kind is set:
            return {"is": "set", "items": self._each(sorted(value, key=repr))}
        if kind is deque:
            return {"is": "deque", "items": self._each(value), "limit": value.maxlen}
        if kind is dict and set(map(type, value)) <= {str}:
            named = {name: item if type(item) in _SCALARS else self.encode(item) for name, item in value.items()}
            return {"is": "dict", "named": named}
        if kind is dict:
            return {"is": "dict", "items": [self._each(pair) for pair in value.items()]}
        if kind is np.random.Generator:
            return {"is": "generator", "state": self.encode(value.bit_generator.state)}
        if kind is np.random.RandomState:
            return {"is": "legacy generator", "state": self.encode(value.get_state(legacy=False))}
        return {"is": "object", **self._class(kind), "state": self.encode(value.__getstate__())}

    def _class(self, kind: type) -> dict[str, Any]:
        name = saved_name(kind) if self._foreign is None or own_tag(kind) else self._pointer(kind)
        return {"class": name, "version": version_of(inherited_tag(kind))}

    def _pointer(self, value: Any) -> dict[str, Any]:
        assert self._foreign is not None
        self._foreign.append(value)
        return {"is": "foreign", "index": len(self._foreign) - 1}

    def _each(self, values: Any) -> list[Any]:
        return [value if type(value) in _SCALARS else self.encode(value) for value in values]

    def _array(self, kind: str, array: np.ndarray) -> dict[str, Any]:
        dtype, shape, start = array.dtype, list(array.shape), self._size
        if dtype.hasobject:
            if dtype.names:
                raise TypeError(f"Cannot save an array of dtype {dtype}. Use a plain or an object dtype.")
            return {"is": kind, "shape": shape, "items": self._each(array.flat)}
        # BLAS rounds differently by memory order, so keeping it keeps later results bit for bit.
        order: Any = "F" if array.flags.fnc else "C"
        if dtype.names and _has_padding(dtype):  # the padding between fields holds whatever was in memory
            fields, array = array, np.zeros(shape, dtype, order)
            for name in dtype.names:
                array[name] = fields[name]
        is_large = array.nbytes > _COPIED_BYTES
        self._parts.append(array.ravel(order).view(np.ndarray).view(np.uint8) if is_large else array.tobytes(order))
        self._size += array.nbytes
        text = _dtype_text(dtype, dtype.isalignedstruct)
        return {"is": kind, "shape": shape, "dtype": text, "order": order, "start": start}


class Decoder:
    """Rebuilds values from `Encoder`'s trees. A malformed tree raises an ordinary exception."""

    def __init__(self, data: bytes, foreign: Sequence[Any] = ()) -> None:
        self._data, self._foreign = np.frombuffer(data, np.uint8), foreign
        self._position = 0
        self._seen: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if type(node) is not dict:
            return node
        value = self._build(node)
        if "id" in node:
            self._seen[node["id"]] = value
        return value

    def _build(self, node: dict[str, Any]) -> Any:
        match node["is"]:  # the commonest first
            case "array":
                return self._array(node)
            case "dict":
                pairs = self._seen[node["id"]] = {}
                if "named" in node:
                    for name, item in node["named"].items():
                        pairs[name] = self.decode(item) if type(item) is dict else item
                else:
                    pairs.update((self.decode(key), self.decode(value)) for key, value in node["items"])
                return pairs
            case "tuple":
                return tuple(self._each(node["items"]))
            case "object":
                cls, tag, version = self._class(node)
                instance = self._seen[node["id"]] = cls() if cls is SimpleNamespace else object.__new__(cls)
                restore(instance, upgraded(tag, version, self.decode(node["state"])))
                return instance
            case "same":
                return self._seen[node["id"]]
            case "float":
                return float(node["text"])
            case "datetime":
                return datetime.fromisoformat(node["text"])
            case "date":
                return date.fromisoformat(node["text"])
            case "timedelta":
                return timedelta(*node["items"])
            case "bytes":
                return bytes.fromhex(node["text"])
            case "frozenset":
                return frozenset(self._each(node["items"]))
            case "set":
                return set(self._each(node["items"]))
            case "deque":
                return deque(self._each(node["items"]), node["limit"])
            case "list":
                items = self._seen[node["id"]] = []
                items.extend(self._each(node["items"]))
                return items
            case "scalar":
                return self._array(node)[()]
            case "generator":
                return np.random.Generator(self._bit_generator(self.decode(node["state"])))
            case "legacy generator":
                state = self.decode(node["state"])
                generator = np.random.RandomState(self._bit_generator(state))
                generator.set_state(state)
                return generator
            case "enum":
                return find_class(node["class"])[0].__members__[node["text"]]  # type: ignore[attr-defined]
            case "record":
                cls, tag, version = self._class(node)
                if not issubclass(cls, tuple | SimpleNamespace):
                    raise ValueError(f"{cls.__name__} is not a named tuple")
                return cls(**upgraded(tag, version, self.decode(node["fields"])))
            case "foreign":
                return self._foreign[node["index"]]
        raise ValueError(f"unknown kind of value {node['is']!r}")

    def _each(self, nodes: Iterable[Any]) -> list[Any]:
        return [self.decode(node) if type(node) is dict else node for node in nodes]

    def _class(self, node: dict[str, Any]) -> tuple[Any, str | None, int]:
        """Return a node's class, the tag whose migrations apply, and the version that was saved."""
        named, version = self.decode(node["class"]), node.get("version", 1)
        cls, tag = (named, inherited_tag(named)) if isinstance(named, type) else find_class(named)
        if not 1 <= version <= version_of(tag):
            raise StorageError(f"it holds version {version} of a {tag}, which this release lacks. Upgrade livegp.")
        return cls, tag, version

    def _array(self, node: dict[str, Any]) -> np.ndarray:
        shape = tuple(node["shape"])
        if "items" in node:
            return np.fromiter(self._each(node["items"]), object).reshape(shape)
        dtype = _dtype_of(text if isinstance(text := node["dtype"], str) else json.dumps(text))
        # Arrays follow one another, so a file can never ask for more memory than that of its data.
        start, end = self._position, self._position + math.prod(shape) * dtype.itemsize
        if not node["start"] == start <= end <= len(self._data):
            raise ValueError("arrays overlap or are cut short")
        self._position = end
        return np.ndarray(shape, dtype, self._data[start:end].copy(), 0, None, node["order"])

    @staticmethod
    def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
        if state["bit_generator"] not in _BIT_GENERATORS:
            raise ValueError("unknown random generator")
        bits = getattr(np.random, state["bit_generator"])(0)
        bits.state = state
        return bits


@cache
def _is_own_object(kind: type) -> bool:
    return bool(own_tag(kind)) and not issubclass(kind, tuple | Enum)


@lru_cache(256)
def _has_padding(dtype: np.dtype) -> bool:
    fields = [field[0] for field in (dtype.fields or {}).values()]
    return sum(field.itemsize for field in fields) < dtype.itemsize or any(field.base.names for field in fields)


@lru_cache(256)
def _dtype_text(dtype: np.dtype, is_aligned: bool) -> str:
    """`is_aligned` belongs to the cache's key, as types that differ only in it are equal."""
    return json.dumps(_encode_dtype(dtype), separators=(",", ":")) if dtype.names is not None else dtype.str


@lru_cache(256)
def _dtype_of(text: str) -> np.dtype:
    return _decode_dtype(json.loads(text) if text[:1] in "[{" else text)


def _encode_dtype(dtype: np.dtype) -> Any:
    if dtype.subdtype:
        return [_encode_dtype(dtype.base), list(dtype.shape)]
    if dtype.fields is None:
        return dtype.str
    return {
        "names": list(dtype.fields),
        "formats": [_encode_dtype(field[0]) for field in dtype.fields.values()],
        "offsets": [field[1] for field in dtype.fields.values()],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,  # part of the type that Numba compiles for
    }


def _decode_dtype(node: Any) -> np.dtype:
    if isinstance(node, list):
        node = _decode_dtype(node[0]), tuple(node[1])
    elif isinstance(node, dict):
        node = {**node, "formats": [_decode_dtype(field) for field in node["formats"]]}
    dtype = np.dtype(node)
    if dtype.hasobject:  # raw bytes would be taken for pointers
        raise ValueError("raw array of objects")
    return dtype
