"""The one way that code is compiled here, and its cache on disk."""

import functools
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL, so they never stall capture."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # no folder is writable, as in a read-only container: compile on every start
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel. It cannot allocate, and in return its arrays cost no reference counting."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """A plain function that kernels may call too."""
    return cast(Function, register_jitable(function))


class _Cache(FunctionCache):
    """Numba's cache, except that it notices edits to a kernel's callees and survives damage and a full disk."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _source_stamps(inspect.getmodule(self._py_func)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise nearly anything
            self._forget()
            compiled = None
        if compiled is None:
            _announce_compilation()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:
            logging.getLogger(__name__).debug("compiled code was not cached: %s", error)
            self._forget()  # the index is written first, and may now point to an older release's code

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@functools.cache
def _source_stamps(module: Any) -> tuple[float, ...]:
    """When each module of the same package that `module` draws on, however indirectly, was last changed."""
    found, waiting, package = {module}, [module], module.__name__.partition(".")[0] + "."
    while waiting:
        for value in list(vars(waiting.pop()).values()):
            origin = inspect.getmodule(value) if inspect.ismodule(value) or callable(value) else None
            if origin and origin not in found and origin.__name__.startswith(package):
                found.add(origin)
                waiting.append(origin)
    return tuple(sorted(Path(origin.__file__).stat().st_mtime for origin in found))


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger(__name__).info(
        "Compiling kernels for this CPU. That takes up to half a minute, once for each command."
    )
