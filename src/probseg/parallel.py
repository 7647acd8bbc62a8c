"""Threads. Work is cut into blocks that do not depend on the thread count, so neither does any result."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

from probseg.errors import InputError
from probseg.progress import step, watch

T = TypeVar("T")
R = TypeVar("R")

CGROUP = Path("/sys/fs/cgroup")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def _container_cores(cgroup: Path) -> int | None:
    """A container's CPU quota, as cgroups 2 or 1 state it. Dask reads it too, but is slow to import."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no quota is "max" in the first and -1 in the second
            quota, period = (int(word) for name in names for word in (cgroup / name).read_text().split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def available_cores() -> int:
    """The cores that this process was given, which in a batch job or a container is fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _container_cores(CGROUP) or cores)
    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(cores, int(granted))) if granted.isdigit() else cores


def thread_count() -> int:
    """How many threads the caller may use."""
    return _limit.get() or available_cores()


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Use `count` threads inside the block; None means every available core."""
    if count is not None and count < 1:
        raise InputError(f"threads must be 1 or more, not {count}.")
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def blocks(length: int, size: int) -> list[tuple[int, int]]:
    """The (start, stop) pairs that cut `range(length)` into runs of `size`."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]


@cache
def _pool(count: int, _process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(count, thread_name_prefix="probseg")


def _alone(function: Callable[[T], R], item: T) -> R:
    with threads(1), watch(None):
        return function(item)


def stream(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` in order, computing a few ahead on threads. Nested calls run on their own thread.

    Each call sees the caller's context, such as `collect_warnings` and `np.errstate`, as it would on one thread.
    """
    count = thread_count()
    if count == 1:
        yield from map(function, items)
        return
    pool = _pool(count, os.getpid())
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, _alone, function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for running in [future for future in pending if not future.cancel()]:
            running.exception()  # wait, so that nothing writes to the caller's arrays after an error


def map_threads(function: Callable[[T], R], items: Iterable[T], stage: str | None = None) -> list[R]:
    """`function` of every item, in order, reporting progress as `stage` if one is named."""
    work = list(items)
    results = []
    for result in stream(function, work) if len(work) > 1 else map(function, work):
        results.append(result)
        if stage:
            step(stage, len(results), len(work))
    return results


def map_blocks(function: Callable[[int, int], R], length: int, size: int, stage: str | None = None) -> list[R]:
    """`function(start, stop)` over fixed blocks of `range(length)`, in order."""
    return map_threads(lambda block: function(*block), blocks(length, size), stage)
