"""The use of the cores: BLAS's threads, and long loops spread over threads of our own."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from livegp.core.progress import tick

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8  # each holds a chunk of rows
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@cache
def _blas() -> ThreadpoolController:
    """Return the BLAS libraries that are loaded."""
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread. On small matrices and a busy machine, waiting for others costs many times the work."""
    return _blas().limit(limits=1)


@contextmanager
def cores() -> Iterator[None]:
    """Hand BLAS's threads to `spread`, which keeps them busy through the kernel's work too."""
    count = min(max((library["num_threads"] for library in _blas().info()), default=1), _MOST_THREADS)
    if count == 1:
        yield
        return
    with one_thread(), ThreadPoolExecutor(count) as pool:
        token = _pool.set((pool, count))
        try:
            yield
        finally:
            _pool.reset(token)


def spread(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function` of each item, in order. Few calls run ahead, so memory is bounded and Ctrl-C is prompt."""
    pool, count = _pool.get() or (None, 0)
    pending: deque[Future[R]] = deque()
    for item in items:
        if pool is None:
            yield function(item)
        else:
            pending.append(pool.submit(function, item))
            if len(pending) > count:
                yield pending.popleft().result()
        tick()
    while pending:
        yield pending.popleft().result()


def runs(count: int, size: int) -> list[slice]:
    """Split `count` rows into even runs of at most `size`."""
    parts = -(-count // max(size, 1))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
