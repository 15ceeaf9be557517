"""Numba decorators: shared compiler options, and a disk cache that never holds stale code."""

import hashlib
import logging
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
import platformdirs
from numba.extending import register_jitable

# An entry point may reorder its own sums, so that they vectorise. NaN and infinity keep their meaning.
_ENTRY_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}
# A process holds several copies of an inner function and calls whichever it loaded first. They agree to the last bit
# only under strict arithmetic, so inner functions leave their long sums to `livegp.numerics.simd`.
_INNER_OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
BORROWING: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
# A cache may be unreadable or cut short, or name the class of an argument that an upgrade has since renamed or moved.
_CACHE_FAULTS = OSError, EOFError, UnpicklingError, AttributeError, ImportError
_CONFIG: Any = numba.config
_CONFIG_LOCK = threading.Lock()
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from livegp\.?([\w.]*) import ([\w, ]*)", re.MULTILINE)


@cache
def _imports(path: Path) -> set[Path]:
    files = set()
    for module, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        home = _PACKAGE.joinpath(*module.split("."))
        files |= {home.with_suffix(".py"), *(home / f"{name.strip()}.py" for name in names.split(","))}
    return {file for file in files if file.is_file()}


def _digest(path: Path) -> str:
    """Hash `path` and every file of this package that it imports at its top level, directly or not."""
    found, pending = {path}, [path]
    while pending:
        pending += (imported := _imports(pending.pop()) - found)
        found |= imported
    return hashlib.sha256(b"".join(source.read_bytes() for source in sorted(found))).hexdigest()[:16]


@cache
def _cache_folder(path: Path) -> Path | None:
    """Return a writable folder for a file's machine code, named after all the source that goes into it.

    Numba itself would notice an edit only in the entry point's file. Folders of earlier source are deleted.
    """
    name = f"livegp-{hashlib.sha256(repr((path, sys.version, numba.__version__)).encode()).hexdigest()[:16]}"
    for root in filter(None, (_CONFIG.CACHE_DIR, _PACKAGE / "__pycache__", platformdirs.user_cache_dir("livegp"))):
        with suppress(OSError):
            folder = Path(root, name, _digest(path))
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            for stale in set(folder.parent.iterdir()) - {folder}:
                shutil.rmtree(stale, ignore_errors=True)
            return folder
    return None


@cache
def _announce(cached: bool) -> None:
    logging.getLogger("livegp").warning(
        "livegp: compiling for this machine. %s",
        "This happens once, and can take a minute."
        if cached
        else "No cache folder is writable, so every start will. Set NUMBA_CACHE_DIR to one that is.",
    )


class Compiled:
    """A function that is compiled, or read from the cache, when first called. A bad cache costs only time."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._jit = function, partial(numba.njit, function, **options)

    @cached_property
    def _folder(self) -> Path | None:
        return _cache_folder(Path(self._function.__code__.co_filename))

    def _files(self) -> list[Path]:
        return list(self._folder.glob(f"*/*.{self._function.__name__}-*")) if self._folder else []

    @cached_property
    def _dispatcher(self) -> Any:
        if not self._files():
            _announce(self._folder is not None)
        with _CONFIG_LOCK:  # Numba reads the setting as it decorates
            usual, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(self._folder)
            try:
                return self._jit(cache=self._folder is not None)
            finally:
                _CONFIG.CACHE_DIR = usual

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except _CACHE_FAULTS:  # these come from the cache, before the function runs
            return self.specialized(*arguments)(*arguments)

    def specialized(self, *arguments: Any) -> Callable[..., Any]:
        """Return the machine code for arguments of exactly these types. Calling it skips Numba's dispatch."""
        signature = tuple(map(numba.typeof, arguments))
        for _ in range(2):  # a full disk fails after compiling, and a damaged file before
            with suppress(*_CACHE_FAULTS):
                return self._dispatcher.compile(signature)
            with suppress(OSError):
                for file in self._files():
                    file.unlink()
        self._dispatcher = self._jit()
        return self._dispatcher.compile(signature)


def compiled(function: Callable[..., Any] | None = None, borrowing: bool = False, **options: Any) -> Any:
    """Compile a function that Python calls. Use as ``@compiled`` or ``@compiled(nogil=True)``.

    A `borrowing` function allocates no array, and so is spared the counting of references.
    """
    options = _ENTRY_OPTIONS | (BORROWING if borrowing else {}) | options
    return partial(Compiled, options=options) if function is None else Compiled(function, options)


def inner(function: Callable[..., Any] | None = None, borrowing: bool = False, **options: Any) -> Any:
    """Mark a function that compiled code calls, as `compiled` does. Called from Python, it runs as plain Python."""
    decorator = register_jitable(**_INNER_OPTIONS | (BORROWING if borrowing else {}) | options)
    return decorator if function is None else decorator(function)
