"""The one way that probseg compiles a function."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE_SECONDS = 120

_log = logging.getLogger("probseg")


@cache
def _stamp(source: Path, package: str) -> str:
    """A digest of a file and of the neighbours that it imports from, whose kernels and constants get compiled in.

    Numba watches only the file itself, and would go on running old code after an update of the others.
    """
    text = source.read_text("utf-8")
    imported = re.findall(rf"^from {re.escape(package)}\.(\w+) import", text, re.MULTILINE)
    neighbours = [path for name in imported if (path := source.with_name(f"{name}.py")).is_file()]
    return hashlib.sha256("".join([text, *(_stamp(path, package) for path in neighbours)]).encode()).hexdigest()


class _SharedCache(FunctionCache):
    """Numba's cache, with a lock: of the processes that miss together, one compiles and the others load its work."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source, package = Path(function.__code__.co_filename), function.__module__.rpartition(".")[0]
        self._cache_file._source_stamp = _stamp(source, package)
        self._lock_path = Path(self.cache_path) / f"{function.__module__}.{function.__name__}.lock"
        self.turn = ExitStack()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it needs to compile, which doubles a command's start-up. Code that is
        # already compiled needs only the runtime.
        rtsys.initialize(target_context)
        with suppress(OSError):
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        from filelock import FileLock

        _log.info("compiling for this processor. That happens once for each method, and takes up to a minute.")
        with suppress(OSError, NotImplementedError):  # without the lock, work is repeated but still right
            self.turn.enter_context(FileLock(self._lock_path, timeout=PATIENCE_SECONDS, is_singleton=True))
        return super().load_overload(sig, target_context)


def _cache_on_disk(dispatcher: Any) -> None:
    """Beside the source, or if that is read-only in the user's cache folder, or in NUMBA_CACHE_DIR."""
    try:
        shared = dispatcher._cache = _SharedCache(dispatcher.py_func)
    except RuntimeError:
        _log.info("no folder can be written to keep compiled code in; set NUMBA_CACHE_DIR to compile only once.")
        return
    load_or_compile = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock, shared.turn:
            return load_or_compile(signature)

    dispatcher.compile = compile_in_turn


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**flags: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **flags: Any) -> Any:
    """Compile with Numba on first use, cached on disk. `flags` (such as `fastmath`) go to `numba.njit`.

    Kernels release the GIL and are threaded by `probseg.parallel`, never by Numba: its OpenMP pool kills forked
    children, and its work queue aborts when two Python threads call it.
    """
    if function is None:
        return lambda later: kernel(later, **flags)
    dispatcher = numba.njit(nogil=True, error_model="numpy", **flags)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        _cache_on_disk(dispatcher)
    return dispatcher
