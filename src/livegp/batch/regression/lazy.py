"""Training rows and predictions on Dask arrays."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add, call
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from livegp.batch.base import read_inputs
from livegp.batch.inputs import Columns
from livegp.batch.targets import read_rows, require_target
from livegp.core.arrays import Array
from livegp.inference.exact import Data
from livegp.inference.large.rows import SAMPLE_ROWS, blocks, sampled
from livegp.kernels import Kernel

T = TypeVar("T")

_FAN_IN = 4  # sums held by one task


class DaskRows:
    """`RowBlocks` on a cluster. Only the sample, and sums of a fixed size, ever reach this process."""

    def __init__(self, X: Any, y: Any, noise_std: Any, kernel: Kernel | None, log: bool, method: str) -> None:
        X = sized(X)
        if method in ("exact", "vecchia") and len(X) > SAMPLE_ROWS:
            raise ValueError(
                f"method={method!r} needs all {len(X):,} rows in one process. Use 'vfe' or 'fitc', or pass X.compute()."
            )
        self.count, self._blocks = len(X), blocks(*X.shape)
        require_target(y)
        sizes = tuple(rows.stop - rows.start for rows in self._blocks)
        parts = [
            X.rechunk((sizes, -1)),
            *(self._column(values, name, sizes) for values, name in [(y, "y"), (noise_std, "noise_std")]),
        ]
        self._parts = list(zip(*(part.to_delayed(optimize_graph=False).ravel() for part in parts), strict=True))
        positions = sampled(self.count)
        own = np.split(positions, np.searchsorted(positions, [rows.start for rows in self._blocks[1:]]))
        picks = [
            dask.delayed(_read)(*part, rows.start, log, wanted - rows.start)
            for part, wanted, rows in zip(self._parts, own, self._blocks, strict=True)
        ]
        self.sample = Data(*map(np.concatenate, zip(*dask.compute(*picks), strict=True)))
        self.columns, _, self.scaling = read_inputs(self.sample.X, kernel)
        self._log = log

    def _column(self, values: Any, name: str, sizes: tuple[int, ...]) -> Any:
        values = np.nan if values is None else values
        if np.isscalar(values):
            return da.full(self.count, values, chunks=(sizes,))
        values = _known_size(values) if isinstance(values, da.Array) else da.asarray(values)
        if values.shape != (self.count,):
            raise ValueError(f"X has {self.count} rows, so {name} must have shape ({self.count},), got {values.shape}.")
        return values.rechunk((sizes,))

    def total(self, function: Callable[[Data, int], T]) -> T:
        shared = dask.delayed(partial(_applied, function, self._log), traverse=False)  # sent once, not per block
        terms = [
            dask.delayed(call)(shared, *part, rows.start) for part, rows in zip(self._parts, self._blocks, strict=True)
        ]
        while len(terms) > 1:
            terms = [dask.delayed(reduce)(add, terms[i : i + _FAN_IN]) for i in range(0, len(terms), _FAN_IN)]
        return terms[0].compute()


def sized(X: Any) -> Any:
    """Return a Dask array of inputs, checked, with its number of rows known."""
    if not isinstance(X, da.Array):
        raise TypeError("Pass a Dask array of numbers. For a Dask frame, that is frame[columns].to_dask_array().")
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be a Dask array of numbers, of shape (rows, inputs); got {X.dtype} and {X.shape}.")
    return _known_size(X)


def _known_size(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _read(X: Any, y: Any, noise_std: Any, first: int, log: bool, rows: Any = slice(None)) -> Data:
    try:
        return read_rows(Columns.of(X).encode(X), y, noise_std, log).take(rows)
    except ValueError as error:
        raise ValueError(f"Counting rows from row {first}: {error}") from None


def _applied(function: Callable[[Data, int], T], log: bool, X: Any, y: Any, noise_std: Any, first: int) -> T:
    return function(_read(X, y, noise_std, first, log), first)


def predicted(function: Callable[[Any], Array], X: Any, outputs: int) -> Any:
    """Return, lazily and as ``(outputs, rows)``, a function that gives `outputs` numbers per row of `X`."""
    if not isinstance(X, da.Array) or X.ndim != 2:
        sized(X)
    shared = dask.delayed(partial(_in_block, function, outputs), traverse=False)
    return da.blockwise(
        call, "oi", shared, None, X, "ij", new_axes={"o": outputs}, concatenate=True, meta=np.empty((0, 0))
    )


def _in_block(function: Callable[[Any], Array], outputs: int, X: Any) -> Array:
    return np.reshape(function(X), (outputs, -1)) if len(X) else np.empty((outputs, 0))
