"""Long loops: spread over the cores, shown by a progress bar, and quick to interrupt."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

from livegp.threads import blas, one_thread

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8  # each holds a chunk of rows
_CLOCK, _BAR = "{desc} [{elapsed}]", "{desc} {percentage:3.0f}%|{bar}| [{elapsed}]"
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)
_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def cores() -> Iterator[None]:
    """Hand BLAS's threads to `spread`, which keeps them busy through the kernel's work too."""
    count = min(max((library["num_threads"] for library in blas().info()), default=1), _MOST_THREADS)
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


@contextmanager
def progress() -> Iterator[None]:
    """Show the stages of the work on a terminal, once it has taken two seconds."""
    with tqdm(desc="Fitting", delay=2, disable=None, leave=False, miniters=0, bar_format=_CLOCK) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def stage(name: str) -> None:
    """Name the work that starts now."""
    if (bar := _bar.get()) is not None:
        bar.set_description_str(name, refresh=False)
        tick()


def tick() -> None:
    """Let the display's clock run."""
    if (bar := _bar.get()) is not None:
        bar.update(0)


def counted(items: Sequence[T]) -> Iterator[T]:
    """Yield the items, and fill the bar as they are done."""
    bar = _bar.get()
    if bar is None or bar.disable:
        yield from items
        return
    bar.n, bar.last_print_n, bar.total, bar.bar_format = 0, 0, len(items), _BAR
    for item in items:
        yield item
        bar.update()
    bar.total, bar.bar_format = None, _CLOCK
