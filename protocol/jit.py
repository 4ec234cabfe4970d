"""How safsim compiles with numba: one set of flags, and a disk cache that sees changes to callees."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserWideCacheLocator
from numba.core.runtime.nrt import rtsys
from numba.core.types import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit  # its stubs omit the options used here
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL, and its machine code is kept on disk."""
    dispatcher = compiled(function, nogil=True, **options)
    keep_on_disk(dispatcher, function)
    return dispatcher


def inner(function: Function) -> Function:
    """Compile a function that only compiled code may call. It has no Python entry, which halves compile time."""
    return compiled(function, no_cpython_wrapper=True)


def in_place(function: Function) -> Function:
    """Like `inner`, for a function that makes no array. It then counts no references, which is atomic and slow."""
    return compiled(function, no_cpython_wrapper=True, _nrt=False)


def scalar(function: Function) -> Function:
    """Compile a small function into the loops that call it, so that they vectorise. Python may call it too."""
    return compiled(function, forceinline=True)


def compiled(function: Callable[..., Any], **options: bool) -> Any:
    # `_nrt` is stated, or a callee would inherit it from whichever caller came first.
    flags = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
    return once_for_all_literals(_njit(**flags | options)(function))


def once_for_all_literals(dispatcher: Any) -> Any:
    """numba would compile a callee again for each integer constant that it is passed."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template_for(tuple(map(unliteral, args)), keywords)
    return dispatcher


def keep_on_disk(cacheable: Any, function: Callable[..., Any], also_keyed_by: str = "") -> None:
    """Give a numba dispatcher or cfunc a disk cache. Where no cache folder is writable it works without."""
    with contextlib.suppress(RuntimeError):
        cacheable._cache = _SourceKeyedCache(function, also_keyed_by)


class _NeverInAFolderCalledTilde(CompileResultCacheImpl):
    """For a user with no home, numba would make a folder called ~ wherever they are, and load code from it."""

    _locator_classes = tuple(  # pyright: ignore[reportAssignmentType]
        each
        for each in CompileResultCacheImpl._locator_classes
        if each is not UserWideCacheLocator or os.path.expanduser("~") != "~" or "XDG_CACHE_HOME" in os.environ  # noqa: PTH111
    )


class _SourceKeyedCache(FunctionCache):
    """numba checks only a function's own file, so it would keep stale code after a callee changed elsewhere."""

    _impl_class = _NeverInAFolderCalledTilde

    def __init__(self, function: Callable[..., Any], also_keyed_by: str) -> None:
        super().__init__(function)
        self._source = Path(function.__code__.co_filename)
        self._also_keyed_by = also_keyed_by

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import all of its compiler, though machine code needs only its runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _digest_with_imports(self._source), self._also_keyed_by


@functools.cache
def _digest_with_imports(source: Path) -> str:
    files, unread = {source}, [source]
    while unread:
        found = _imported_files(unread.pop()) - files
        files |= found
        unread += found
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


@functools.cache
def _imported_files(source: Path) -> frozenset[Path]:
    candidates: list[Path] = []
    for dots, module, names in _RELATIVE_IMPORT.findall(source.read_text(encoding="utf-8")):
        target = source.parents[len(dots) - 1].joinpath(*module.split("."))
        candidates += [target.with_suffix(".py"), target / "__init__.py"]
        candidates += [target / f"{name}.py" for name in re.findall(r"\w+", names)]
    return frozenset(file for file in candidates if file.is_file())
