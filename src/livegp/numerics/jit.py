"""Numba decorators: shared compiler options, and a disk cache that notices edits in imported files."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from livegp\.?([\w.]*) import ([\w, ]*)", re.MULTILINE)


@cache
def _sources(path: Path) -> frozenset[Path]:
    """Return `path` and every file of this package that it imports at its top level, directly or not."""
    found, pending = {path}, [path]
    while pending:
        for imported in _imports(pending.pop()) - found:
            found.add(imported)
            pending.append(imported)
    return frozenset(found)


@cache
def _imports(path: Path) -> set[Path]:
    files = set()
    for module, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        home = _PACKAGE.joinpath(*module.split("."))
        files |= {home.with_suffix(".py"), *(home / f"{name.strip()}.py" for name in names.split(","))}
    # Storage holds no compiled code, and the core imports it only to register its classes.
    return {file for file in files if file.is_file() and "storage" not in file.relative_to(_PACKAGE.parent).parts[1]}


@cache
def _stamp(path: Path) -> bytes:
    return hashlib.sha256(b"".join(source.read_bytes() for source in sorted(_sources(path)))).digest()


@cache
def _announce(outlook: str) -> None:
    logging.getLogger("livegp").warning("livegp: compiling for this machine. %s", outlook)


class _Cache(FunctionCache):
    """Numba's cache hashes the entry point's file alone, and so would run stale code from the others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _stamp(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        overload = super().load_overload(sig, target_context)
        if overload is None:
            _announce("This happens once and takes some seconds.")
        return overload

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start its speed, not this run its result
            super().save_overload(sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce("No cache folder is writable, so every start will. Set NUMBA_CACHE_DIR to one that is.")


class _SealedLibrary(JITCodeLibrary):
    """Machine code that calls only its own copies of inner functions.

    Otherwise it calls whichever copy the process loaded first. Copies round differently, so a run that
    compiled and a run that read the cache would disagree in the last bit.
    """

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN6livegp"):
                function.linkage = "internal"
        super()._finalize_final_module()


class _SealedCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _SealedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _LinkedLibrary(JITCodeLibrary):
    """Code that only ever runs linked into an entry point, so optimising it alone would double the time to compile."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        key = [function].copy  # Numba finds a callee by its entry point: any distinct built-in, as it is never called
        result.target_context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk where a folder is writable.

    Use as ``@compiled`` or ``@compiled(nogil=True)``.
    """
    if function is None:
        return partial(compiled, **options)
    dispatcher: Any = numba.njit(pipeline_class=_SealedCompiler, **_OPTIONS | options)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # no cache folder is writable
        dispatcher._cache = _NoCache()
    return dispatcher


def inner(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Mark a function that compiled code calls. Called from Python, it runs as plain Python."""
    if function is None:
        return partial(inner, **options)
    return register_jitable(pipeline_class=_InnerCompiler, **_OPTIONS | options)(function)
