"""Pass a named tuple of arrays to compiled functions, and between them, as one pointer.

Numba unpacks a tuple at every call from Python, and passes it on by value, seven words to an array. For the engine's
thirty arrays that would take most of each row's time, and of the time to compile. In compiled code a `Pinned` tuple
reads like the tuple, and loads only what is used.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, intrinsic, lower_getattr_generic, models, register_model, unbox

from livegp.numerics.jit import compiled

_LAYOUTS: dict[Any, Any] = {}


class Reference(types.Type):
    """The type of a pointer to a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    def field(self, name: str) -> Any:
        """Return the type that an attribute reads as: a nested named tuple is a reference too."""
        member = self.target.types[self.target.fields.index(name)]
        return Reference(member) if isinstance(member, types.BaseNamedTuple) else member


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:  # type: ignore[override]
        return reference.field(name) if name in reference.target.fields else None


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    """Load word by word, each marked as never changing, so that loops need not load it again after every store."""
    if not isinstance(kind, ir.Aggregate):
        word = builder.load(pointer)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = kind(ir.Undefined)
    for index, element in enumerate(kind.elements):
        value = builder.insert_value(
            value, _load(builder, cgutils.gep_inbounds(builder, pointer, 0, index), element), index
        )
    return value


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    member = reference.field(name)
    pointer = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    return pointer if isinstance(member, Reference) else _load(builder, pointer, context.get_value_type(member))


@unbox(Reference)
def _unbox(reference: Reference, pinned: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(pinned, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, c.context.get_value_type(reference)))


def _store(typing_context: Any, named_tuple: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[0], builder.inttoptr(arguments[1], arguments[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(named_tuple, types.int64), generate


_store_at: Any = intrinsic(_store)


@compiled(_nrt=False)
def _pin(named_tuple: Any, address: int) -> None:
    _store_at(named_tuple, address)


def _kinds(item: Any) -> Any:
    """Return what decides a value's Numba type, at a hundredth of the cost of finding that."""
    if isinstance(item, tuple):
        return type(item), *map(_kinds, item)
    return (item.dtype, item.ndim, item.flags.carray) if isinstance(item, np.ndarray) else type(item)


def _layout(named_tuple: Any) -> tuple[Reference, int, Any]:
    """Return the type of a reference to such a tuple, its size in words, and the code that pins it."""
    if (key := _kinds(named_tuple)) not in _LAYOUTS:
        kind, context = typeof(named_tuple), cpu_target.target_context
        pin = _pin.compile((kind, types.int64))
        _LAYOUTS[key] = Reference(kind), context.get_abi_sizeof(context.get_value_type(kind)) // 8 + 1, pin
    return _LAYOUTS[key]


class Pinned:
    """A named tuple, unpacked once. It keeps the arrays alive, so they must not be resized."""

    def __init__(self, named_tuple: Any) -> None:
        self._numba_type_, words, pin = _layout(named_tuple)
        self._kept, self._words = named_tuple, np.empty(words, np.int64)
        self.address = self._words.ctypes.data
        pin(named_tuple, self.address)
