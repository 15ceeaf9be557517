"""The nearest kernel to a batch model's `kernel_` that a Kalman filter can run."""

from livegp.kernels.base import Kernel, Product, Sum
from livegp.kernels.envelope import Envelope
from livegp.kernels.rotated import Rotated


def streamable(kernel: Kernel) -> Kernel:
    """Put learned directions back on the axes, and drop envelopes: a stream finds where its errors are large."""
    if isinstance(kernel, Sum):
        return Sum.of(*map(streamable, kernel.parts))
    if isinstance(kernel, Product):
        return Product.of(*(streamable(part) for part in kernel.parts if not isinstance(part, Envelope)))
    if isinstance(kernel, Rotated) and kernel.spread is not None and kernel.directions.bounds:  # it has met data
        return kernel.along_axes()
    return kernel
