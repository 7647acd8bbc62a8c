"""Holding BLAS to one thread while a method runs.

The methods' matrices are small and their blocks are threaded already. BLAS's own threads would ignore `threads`, and
spin: beside other work, a photograph would take several times as long.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock, _limits, _holders = Lock(), ExitStack(), 0


@lru_cache(1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so they are looked for again only after an import."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of calls that overlap, the first sets it and the last restores it."""
    global _holders
    with _lock:
        if not _holders:
            _limits.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limits.close()
