"""Processes. Inside `workers`, per-case work goes to a Dask cluster; outside it, the same calls run here."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from probseg import parallel
from probseg.errors import FitError, InputError, warn

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 15
WORKER_DIED = "Its worker process died on every try, most often for lack of memory; use fewer jobs or more memory."

_current: ContextVar[tuple[Any, int] | None] = ContextVar("cluster", default=None)


def share_cores(jobs: int, threads: int | None) -> tuple[int, int]:
    """Workers and threads each, cut down so that their product stays within the cores that were given."""
    cores = parallel.available_cores()
    granted = min(jobs, cores)
    each = min(threads or cores, cores // granted)
    if granted < jobs or each < (threads or 0):
        warn(f"The available cores ({cores}) allow only --jobs {granted} --threads {each}, so that is what runs.")
    return granted, each


def _local_cluster(jobs: int) -> Any:
    import dask
    from distributed import LocalCluster

    settings = {
        # Dask's default has malloc hand every freed array back to the system, which nearly doubles a case's time.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
        "distributed.worker.profile.enabled": False,
    }
    with dask.config.set(settings):
        return LocalCluster(
            n_workers=jobs,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # Dask always serves HTTP, by default to every interface
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Dask would pause a worker for memory that it has no way to spill
            silence_logs=logging.CRITICAL,
        )


def _connect(address: Any) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}; give the address that `dask scheduler` prints."
        ) from None


@contextmanager
def workers(
    jobs: int | None = None, scheduler: str | None = None, client: Any = None, threads: int | None = None
) -> Iterator[None]:
    """Spread cases over `jobs` new local workers, the `scheduler` at an address, or a Dask `client` of your own.

    A case gets `threads` threads: by default its share of the cores on local workers, and one on a cluster.
    """
    given = [choice for choice in (jobs, scheduler, client) if choice is not None]
    if len(given) > 1:
        raise InputError("Give only one of jobs, scheduler and client: jobs starts workers, the others join some.")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}.")
    with ExitStack() as stack:
        if threads is not None:
            stack.enter_context(parallel.threads(threads))
        if jobs:
            jobs, threads = share_cores(jobs, threads)
            scheduler = stack.enter_context(_local_cluster(jobs))
        if scheduler is not None:
            client = stack.enter_context(_connect(scheduler))
        if jobs:  # notices, such as that of compiling, would otherwise stay in the workers
            client.run(logging.getLogger("probseg").setLevel, logging.INFO)
            client.forward_logging("probseg")
        if client is not None:
            stack.callback(_current.reset, _current.set((client, threads or 1)))
        yield


def _on_worker(call: Any, threads: int) -> Any:
    with parallel.threads(threads):
        return call()


def distribute(function: Callable[[T], R], items: Iterable[T], lost: Callable[[T], R] | None = None) -> Iterator[R]:
    """Yield `function(item)` in order, from the enclosing `workers` if any; then both must be picklable.

    Dask moves the work of a dead worker to another. An item that kills every worker it is given to yields
    `lost(item)`, or raises.
    """
    if not (current := _current.get()):
        yield from map(function, items)
        return
    from distributed import KilledWorker

    client, threads = current

    def submit(item: T) -> Any:
        return client.submit(_on_worker, partial(function, item), threads, pure=False)

    def collect(item: T, future: Any) -> R:
        for attempt in (lambda: future, lambda: submit(item)):  # it may only have been queued behind the culprit
            try:
                return attempt().result()
            except KilledWorker:
                continue
        if lost is None:
            raise FitError(f"A case could not be computed. {WORKER_DIED}")
        return lost(item)

    pending: deque[tuple[T, Any]] = deque()
    try:
        window = 32
        for item in items:
            pending.append((item, submit(item)))
            if len(pending) > window:
                yield collect(*pending.popleft())
                if not pending[0][1].done():
                    window = max(window, 4 * sum(client.nthreads().values()))  # workers may have joined
        while pending:
            yield collect(*pending.popleft())
    finally:
        if pending:
            client.cancel([future for _, future in pending])
