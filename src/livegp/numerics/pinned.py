"""Pass a named tuple of arrays to compiled functions, and between them, as one pointer.

Numba unpacks a tuple at every call from Python, and passes it on by value, seven words to an array. For the Kalman
engine's thirty arrays that would take most of each row's time. Numba's own `structref` counts references at every
access, which costs a third more per row. This type is built with `numba.extending`, and counts none.
"""

from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.extending import NativeValue, intrinsic, models, overload_attribute, register_model, unbox

from livegp.numerics.jit import BORROWING, compiled

Class = TypeVar("Class", bound=type)

_LAYOUTS: dict[Any, Any] = {}
_GETTER = dict.fromkeys([*BORROWING, "forceinline"], True)  # a borrowing function may not return an array


class Reference(types.Type):  # type: ignore[name-defined]
    """The type of a pointer to a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@unbox(Reference)
def _unbox(reference: Reference, pinned: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(pinned, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, c.context.get_value_type(reference)))


def _member(builder: Any, pointer: Any, index: int) -> Any:
    return builder.gep(pointer, [ir.IntType(32)(0), ir.IntType(32)(index)], inbounds=True)


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    """Load word by word, each marked as never changing, so that loops need not load it again after every store."""
    if not isinstance(kind, ir.Aggregate):
        word = builder.load(pointer)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = kind(ir.Undefined)
    for index, element in enumerate(kind.elements):
        value = builder.insert_value(value, _load(builder, _member(builder, pointer, index), element), index)
    return value


def _read_field(_: Any, reference: Any, name: Any) -> Any:
    """Read a field. A nested named tuple reads as a reference too."""
    index = reference.target.fields.index(name.literal_value)
    member = reference.target.types[index]
    nested = isinstance(member, types.BaseNamedTuple)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _member(builder, arguments[0], index)
        return pointer if nested else _load(builder, pointer, context.get_value_type(member))

    return (Reference(member) if nested else member)(reference, name), generate


def _store(_: Any, named_tuple: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[0], builder.inttoptr(arguments[1], arguments[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(named_tuple, types.int64), generate


_field: Any = intrinsic(prefer_literal=True)(_read_field)
_store_at: Any = intrinsic(_store)
_readable: set[str] = set()


def pinnable(cls: Class) -> Class:
    """Class decorator that lets compiled code read a `Pinned` named tuple's fields as attributes."""
    for name in set(vars(cls)["_fields"]) - _readable:
        _readable.add(name)
        reader = overload_attribute(Reference, name, jit_options=_GETTER)  # type: ignore[call-arg]
        reader(_getter(name))
    return cls


def _getter(name: str) -> Any:
    return lambda reference: (lambda reference: _field(reference, name)) if name in reference.target.fields else None


@compiled(borrowing=True)
def _pin(named_tuple: Any, address: int) -> None:
    _store_at(named_tuple, address)


def _kinds(item: Any) -> Any:
    """Return what decides a tuple's Numba type, at a hundredth of the cost of finding that."""
    return type(item), *[
        (part.dtype, part.ndim, part.flags.carray)
        if isinstance(part, np.ndarray)
        else _kinds(part)
        if isinstance(part, tuple)
        else type(part)
        for part in item
    ]


def _words(item: Any) -> int:
    """Return a value's size in compiled code. An array is five words, its shape and its strides."""
    return sum(map(_words, item)) if isinstance(item, tuple) else 5 + 2 * item.ndim if np.ndim(item) else 1


class Pinned:
    """A named tuple, unpacked once. It keeps the arrays alive, so they must not be resized."""

    _numba_type_: Reference

    def __init__(self, named_tuple: Any) -> None:
        if not (layout := _LAYOUTS.get(key := _kinds(named_tuple))):
            reference, pin = Reference(typeof(named_tuple)), _pin.specialized(named_tuple, 0)
            layout = _LAYOUTS[key] = reference, _words(named_tuple), pin
        self._numba_type_, words, pin = layout
        self._kept, self._words = named_tuple, np.empty(words, np.int64)
        self.address = self._words.ctypes.data
        pin(named_tuple, self.address)
