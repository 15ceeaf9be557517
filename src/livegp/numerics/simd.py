"""Inner products and fused steps that are fast under strict arithmetic, because their order is spelt out."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from livegp.core.arrays import Array
from livegp.numerics.jit import BORROWING

LANES = 8  # partial sums: one 512-bit register, or enough narrower ones to hide an addition's latency


def _total(builder: Any, sums: Any) -> Any:
    """Add a vector's halves until one number is left."""
    while half := sums.type.count // 2:
        masks = (ir.VectorType(ir.IntType(32), half)(list(range(first, first + half))) for first in (0, half))
        sums = builder.fadd(*(builder.shuffle_vector(sums, sums, mask) for mask in masks))
    return builder.extract_element(sums, ir.IntType(32)(0))


def _fmuladd(builder: Any, *operands: Any) -> Any:
    """Return ``a·b + c`` of three floats, or of three vectors."""
    kind = operands[0].type
    name = f"llvm.fmuladd.{f'v{kind.count}' if isinstance(kind, ir.VectorType) else ''}f64"
    return builder.call(builder.module.declare_intrinsic(name, fnty=ir.FunctionType(kind, [kind] * 3)), operands)


def _lane_sums(_: Any, steps: Any, address: Any, others: Any) -> Any:
    """Sum the products of the floats at `address` with those at each of `others`, in `steps` of `LANES`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, before = ir.VectorType(ir.DoubleType(), LANES), builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        step, *sums = phis = [builder.phi(kind) for kind in (arguments[0].type, *[vector] * others.count)]
        builder.cbranch(builder.icmp_signed("<", step, arguments[0]), body, after)
        builder.position_at_end(body)
        shared, *rows = (
            builder.load(builder.gep(builder.inttoptr(start, vector.as_pointer()), [step]), align=8)
            for start in (arguments[1], *(builder.extract_value(arguments[2], k) for k in range(others.count)))
        )
        added = [_fmuladd(builder, shared, row, old) for old, row in zip(sums, rows, strict=True)]
        for phi, later in zip(phis, (builder.add(step, step.type(1)), *added), strict=True):
            phi.add_incoming(phi.type(None), before)
            phi.add_incoming(later, body)
        builder.branch(test)
        builder.position_at_end(after)
        return context.make_tuple(builder, signature.return_type, [_total(builder, each) for each in sums])

    return types.UniTuple(types.float64, others.count)(steps, address, others), generate


def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _fmuladd(builder, *arguments)

    return types.float64(*[types.float64] * 3), generate


_sum_products: Any = intrinsic(_lane_sums)
_multiply_add: Any = intrinsic(_fused)
_OPTIONS: dict[str, Any] = {"jit_options": BORROWING | {"fastmath": False, "forceinline": True}, "strict": False}


def fma(a: float, b: float, c: float) -> float:
    """Return ``a·b + c``. Compiled, it takes one step and one rounding where the processor has the instruction."""
    return a * b + c


def dot(a: Array, b: Array) -> float:
    """Return the inner product of contiguous vectors, over the length of `a`."""
    return float(a @ b[: len(a)])


def four_dots(v: Array, A: Array, i: int) -> tuple[float, ...]:
    """Return the inner products of `v` with rows `i` to ``i + 3`` of `A`, which share one pass."""
    return tuple(A[i : i + 4, : len(v)] @ v)


@overload(fma, **_OPTIONS)
def _fma(a: Any, b: Any, c: Any) -> Any:
    return lambda a, b, c: _multiply_add(a, b, c)


@overload(dot, **_OPTIONS)
def _dot(a: Any, b: Any) -> Any:
    def in_lanes(a: Array, b: Array) -> float:
        total = _sum_products(len(a) // LANES, a.ctypes.data, (b.ctypes.data,))[0]
        for j in range(len(a) // LANES * LANES, len(a)):
            total += a[j] * b[j]
        return total

    return in_lanes if a.layout == b.layout == "C" and a.dtype == b.dtype == types.float64 else None


@overload(four_dots, **_OPTIONS)
def _four_dots(v: Any, A: Any, i: Any) -> Any:
    def in_lanes(v: Array, A: Array, i: int) -> tuple[float, ...]:
        rows = A[i].ctypes.data, A[i + 1].ctypes.data, A[i + 2].ctypes.data, A[i + 3].ctypes.data
        a, b, c, d = _sum_products(len(v) // LANES, v.ctypes.data, rows)
        for j in range(len(v) // LANES * LANES, len(v)):
            a, b, c, d = a + v[j] * A[i, j], b + v[j] * A[i + 1, j], c + v[j] * A[i + 2, j], d + v[j] * A[i + 3, j]
        return a, b, c, d

    return in_lanes if v.layout == A.layout == "C" and v.dtype == A.dtype == types.float64 else None
