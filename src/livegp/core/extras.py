"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turn a failed import into one that names the command which installs the `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'This needs {error.name}. Install it with: pip install "livegp[{extra}]"'
        raise ModuleNotFoundError(remedy, name=error.name) from None
