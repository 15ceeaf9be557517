"""The progress bar of a long fit. Outside `progress`, the other functions do nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_CLOCK, _BAR = "{desc} [{elapsed}]", "{desc} {percentage:3.0f}%|{bar}| [{elapsed}]"
_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def progress() -> Iterator[None]:
    """Show the stages of the work on a terminal, once it has taken two seconds."""
    from tqdm import tqdm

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
