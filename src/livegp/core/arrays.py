"""The array types used in annotations, and the largest number that they may hold.

Symbols throughout: ``X`` is ``(n, d)`` inputs, ``Z`` other inputs, ``K`` a covariance, ``L`` its lower factor.
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]  # floats, unless it holds positions or flags
Record = Any  # one element of a structured array; compiled code reads its fields as attributes

LARGEST = 1e100  # squares of numbers must stay finite
