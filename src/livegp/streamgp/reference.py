"""Pass a named tuple of arrays between compiled functions as one pointer.

Numba passes tuples by value, seven words to an array. For the engine's thirty arrays, that copying would take half
of each row's time, and most of the time to compile. A reference reads like the tuple, and loads only what is used.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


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


def _by_reference(typing_context: Any, named_tuple: Any) -> Any:
    """Return a reference to a named tuple, valid until the calling function returns. For code without refcounts."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = cgutils.alloca_once_value(builder, arguments[0])
        # An empty instruction that yields the pointer keeps the unchanging loads from moving before the store.
        return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0,~{memory}", [pointer], True)

    return Reference(named_tuple)(named_tuple), generate


by_reference: Any = intrinsic(_by_reference)
