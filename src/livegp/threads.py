"""The control of BLAS's threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def blas() -> ThreadpoolController:
    """Return the BLAS libraries that are loaded."""
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread. On small matrices and a busy machine, waiting for others costs many times the work."""
    return blas().limit(limits=1)
