"""Replace a file whole or not at all."""

import errno
import glob
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_TOKEN_BYTES = 6
_PAUSES = (0.01, 0.05, 0.2, 1, 3, 5)  # seconds between attempts, which outlast a reader or a virus scanner


class InUseError(PermissionError):
    """A file cannot be replaced, as on Windows while another process has it open."""


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once it is complete and on disk."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # a pipe or device must be written to, never replaced
            yield device
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.urandom(_TOKEN_BYTES).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    # The rename survives a power cut only once its folder is on disk. Windows and network mounts refuse to say so.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(partial: Path, target: Path) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(pause)
    raise InUseError(errno.EACCES, "It cannot be replaced. Close any program that has it open", str(partial))


def remove_partial_writes(path: str | os.PathLike[str]) -> None:
    """Delete what killed writers of `path` left behind. The caller must be its only writer."""
    target = Path(path).resolve()
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 2 * _TOKEN_BYTES}.partial"):
        partial.unlink(missing_ok=True)
