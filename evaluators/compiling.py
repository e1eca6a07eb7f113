"""The decorators of compiled code, and its cache on disk."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import is_jitted

_F = TypeVar("_F", bound=Callable[..., Any])
_ALWAYS_WATCHED = (__file__, str(Path(__file__).with_name("series") / "lanes.py"))
"""The vector type's operations are no compiled functions, and so cannot be traced."""


def _sources(function: Callable[..., Any], found: set[str]) -> set[str]:
    """With the files of the compiled functions that this one's file can reach."""
    for each in filter(is_jitted, function.__globals__.values()):
        if (file := inspect.getfile(each.py_func)) not in found:
            found.add(file)
            _sources(each.py_func, found)
    return found


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba watches only a kernel's own file. This also watches those that it takes code from."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        files = sorted(_sources(function, {*_ALWAYS_WATCHED}))
        self._digest = hashlib.sha256(b"".join(Path(f).read_bytes() for f in files)).hexdigest()

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._digest

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start
            super().save_overload(sig, data)


class _Linkable(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only linked into a kernel. numba would optimise it and make machine code of it,
    and again as a part of each of its callers, which is most of the time that compiling takes."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForLinking(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Linkable(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_INTERNAL: dict[str, Any] = {
    "error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True,
    "pipeline_class": _ForLinking,
}  # fmt: skip


def kernel(function: _F) -> _F:
    """Compile an entry point: cached on disk if there is a place for it, and free of the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # numba found no folder that it can write to
        compiled._cache = _Cache(function)
    return cast(_F, compiled)


def inner(function: _F) -> _F:
    """Compile a function of the hot loop. It cannot allocate, so it counts no references."""
    return cast(_F, numba.njit(**_INTERNAL, forceinline=True)(function))


def aside(function: _F) -> _F:
    """As `inner`, for one that most models never call. It is compiled once, not at each call."""
    return cast(_F, numba.njit(**_INTERNAL)(function))
