"""Vector steps that are fast under strict arithmetic, because their order is spelt out.

Compiled, `lanes` are the processor's vector registers, and a loop over them needs none of the checks and scalar tails
that the compiler puts round its own vectors. In plain Python they are short arrays.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from livegp.core.arrays import Array
from livegp.numerics.jit import BORROWING, inner

LANES = 8  # one 512-bit register, or enough narrower ones to hide an addition's latency
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
_OPTIONS: dict[str, Any] = {"jit_options": BORROWING | {"fastmath": False, "forceinline": True}, "strict": False}


class _Lanes(types.Type):  # type: ignore[name-defined]
    """The type of `LANES` floats."""


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _shuffled(builder: Any, vector: Any, order: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(list(order)))


def _in_every_lane(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    return _shuffled(builder, builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0)), [0] * LANES)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _is_floats(a: Any) -> bool:
    return a.layout == "C" and a.dtype == types.float64


@intrinsic
def _load(_: Any, a: Any, j: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_pointer(context, builder, *call), align=8)

    return (_LANES(a, types.int64), generate) if _is_floats(a) else None


@intrinsic
def _store(_: Any, a: Any, j: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return (types.none(a, types.int64, _LANES), generate) if _is_floats(a) else None


@intrinsic
def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic
def _total(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_shuffled(builder, sums, range(first, first + half)) for first in (0, half)))
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(_LANES), generate


@intrinsic
def _times(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(_in_every_lane(builder, arguments[0]), arguments[1])

    return _LANES(types.float64, _LANES), generate


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[2].type, f"llvm.fmuladd.{f'v{LANES}' * (c == _LANES)}f64"
        operands = [_in_every_lane(builder, value) for value in arguments] if c == _LANES else arguments
        return builder.call(builder.module.declare_intrinsic(name, fnty=ir.FunctionType(kind, [kind] * 3)), operands)

    kinds = [kind if kind == _LANES else types.float64 for kind in (a, b, c)]
    return kinds[2](*kinds), generate


def lanes(a: Array, j: int) -> Any:
    """Return the `LANES` floats of a contiguous vector from `j` on. A number may multiply them from the left."""
    return a[j : j + LANES].copy()


def put(a: Array, j: int, values: Any) -> None:
    """Write `lanes`."""
    a[j : j + LANES] = values


def zero_lanes() -> Any:
    """Return `lanes` of zeros."""
    return np.zeros(LANES)


def total(values: Any) -> float:
    """Return the sum of `lanes`."""
    return float(values.sum())


def fma(a: Any, b: Any, c: Any) -> Any:
    """Return ``a·b + c``, of numbers or `lanes`. Compiled, it is one step where the processor has the instruction."""
    return a * b + c


overload(lanes, **_OPTIONS)(lambda a, j: lambda a, j: _load(a, j))  # type: ignore[call-arg]
overload(put, **_OPTIONS)(lambda a, j, values: lambda a, j, values: _store(a, j, values))  # type: ignore[call-arg]
overload(zero_lanes, **_OPTIONS)(lambda: lambda: _zeros())  # type: ignore[call-arg]
overload(total, **_OPTIONS)(lambda values: lambda values: _total(values))  # type: ignore[call-arg]
overload(fma, **_OPTIONS)(lambda a, b, c: lambda a, b, c: _multiply_add(a, b, c))  # type: ignore[call-arg]
overload(operator.mul, **_OPTIONS)(lambda a, b: (lambda a, b: _times(a, b)) if b == _LANES else None)  # type: ignore[call-arg]


@inner(borrowing=True, forceinline=True)
def dot(a: Array, b: Array) -> float:
    """Return the inner product of contiguous vectors, over the length of `a`."""
    whole, sums = len(a) // LANES * LANES, zero_lanes()
    for j in range(0, whole, LANES):
        sums = fma(lanes(a, j), lanes(b, j), sums)
    found = total(sums)
    for j in range(whole, len(a)):
        found += a[j] * b[j]
    return found


@inner(borrowing=True, forceinline=True)
def four_dots(v: Array, A: Array, i: int) -> tuple[float, ...]:
    """Return the inner products of `v` with rows `i` to ``i + 3`` of `A`, which share one pass."""
    whole, row0, row1, row2, row3 = len(v) // LANES * LANES, A[i], A[i + 1], A[i + 2], A[i + 3]
    p = q = r = s = zero_lanes()
    for j in range(0, whole, LANES):
        shared = lanes(v, j)
        p, q = fma(shared, lanes(row0, j), p), fma(shared, lanes(row1, j), q)
        r, s = fma(shared, lanes(row2, j), r), fma(shared, lanes(row3, j), s)
    a, b, c, d = total(p), total(q), total(r), total(s)
    for j in range(whole, len(v)):
        a, b, c, d = a + v[j] * row0[j], b + v[j] * row1[j], c + v[j] * row2[j], d + v[j] * row3[j]
    return a, b, c, d
