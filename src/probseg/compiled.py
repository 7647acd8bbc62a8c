"""The one way that probseg compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

import numba

F = TypeVar("F", bound=Callable[..., Any])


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
    return numba.njit(nogil=True, cache=True, error_model="numpy", **flags)(function)
