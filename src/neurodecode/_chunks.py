"""The one runner through which every analysis spreads its work.

An analysis cuts its work into chunks whose size depends on the problem alone, and a chunk's result
is a pure function of the chunk and of arguments that all chunks share. Results therefore depend
on neither the number of workers nor the joblib backend, and can be stored and reused.
"""

import contextlib
import functools
import numbers
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import joblib
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")

_PROGRESS_DELAY = 2.0  # seconds of work before a progress bar appears


def spans(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into the fewest even slices of at most `size`."""
    count = -(-length // max(1, size))
    return [slice(k * length // count, (k + 1) * length // count) for k in range(count)]


def run_chunks(
    function: Callable[..., T],
    chunks: Iterable[Any],
    *shared: Any,
    n_jobs: int | None = None,
    memory: Any = None,
    description: str = "",
    total: int | None = None,
) -> Iterator[T]:
    """Yield ``function(chunk, *shared)`` for each chunk, in order.

    A chunk should take well under a second, since Ctrl-C waits for those under way. It may run in
    another process, so it returns its result and changes none of its arguments. BLAS has one thread.

    Parameters
    ----------
    function : callable
        A module-level function.
    chunks : iterable
        Small descriptions of the work, such as slices. They are drawn only as they are needed.
    *shared
        The arguments of every chunk. They travel to each remote worker once.
    n_jobs : int, optional
        Workers, as in joblib. The default is every core that this process is allowed.
    memory : path or joblib.Memory, optional
        Where finished chunks are kept, to be reused by an identical call.
    description : str
        The title of the progress bar.
    total : int, optional
        The number of chunks, if they have no length.
    """
    total = len(chunks) if isinstance(chunks, Sized) else total
    job = _Job.create(function, shared, memory)
    with (
        contextlib.closing(_dispatch(job, chunks, total, n_jobs)) as results,
        _progress(description, total) as advance,
    ):
        for result in results:
            advance()
            yield result


@contextlib.contextmanager
def _progress(description: str, total: int | None) -> Iterator[Callable[[], Any]]:
    if _inside.chunk:
        yield lambda: None
        return
    with _Bar(desc=description, total=total, delay=_PROGRESS_DELAY, leave=False) as bar:
        yield bar.update


class _Bar(tqdm):
    monitor_interval = 0  # no watcher thread


_Bar.set_lock(threading.RLock())  # tqdm's own lock is shared between processes


class _Inside(threading.local):
    chunk = False


_inside = _Inside()


class _SerialBlas:
    """Hold BLAS to one thread for as long as any thread is inside this context."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _controller(self) -> Any:
        import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, for the controller to find)

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limiter = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limiter.restore_original_limits()


serial_blas = _SerialBlas()


def _after_fork() -> None:
    """Replace the locks that a thread of the parent may have held."""
    serial_blas.reset()
    _Bar.set_lock(threading.RLock())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@dataclass(eq=False)
class _Job(Generic[T]):
    """A function with its shared arguments: one object, so that Dask sends it once."""

    function: Callable[..., T]
    shared: tuple[Any, ...]
    store: Any = None
    digest: str = ""

    @classmethod
    def create(cls, function: Callable[..., T], shared: tuple[Any, ...], memory: Any) -> "_Job[T]":
        if memory is None:
            return cls(function, shared)
        from neurodecode import __version__

        if isinstance(memory, str | os.PathLike):
            memory = joblib.Memory(os.fspath(memory), verbose=0)
        if not isinstance(memory, joblib.Memory):
            raise TypeError(f"memory must be a folder or a joblib.Memory, got {memory!r}.")
        digest = joblib.hash((__version__, function, shared), coerce_mmap=True)
        return cls(function, shared, memory.cache(_compute, ignore=["job"]), digest)


def _compute(job: _Job[T], digest: str, chunk: Any) -> T:
    """Compute a chunk; `digest` stands for the job in the key under which it is stored."""
    return job.function(chunk, *job.shared)


def _run(job: _Job[T], chunk: Any) -> T:
    outer, _inside.chunk = _inside.chunk, True
    try:
        with serial_blas:
            return (job.store or _compute)(job, job.digest, chunk)
    finally:
        _inside.chunk = outer


def _allowed_cores() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = joblib.cpu_count()  # honours affinity and cgroups
    return min(cores, int(limit)) if limit.isdigit() and int(limit) > 0 else cores


def _dispatch(
    job: _Job[T], chunks: Iterable[Any], total: int | None, n_jobs: int | None
) -> Generator[T, None, None]:
    """Choose where the chunks run, from `n_jobs` and joblib's configuration."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    backend = get_active_backend(prefer="threads")[0]
    if n_jobs is None:
        n_jobs = get_active_backend()[1]
    if _inside.chunk:
        n_jobs = 1
    elif n_jobs is None:
        # joblib tells a worker process its share of the cores, but not a worker thread.
        shares_process = backend.nesting_level and threading.current_thread().name != "MainThread"
        n_jobs = 1 if shares_process else _allowed_cores()

    if n_jobs != 1 and type(backend) is not ThreadingBackend:
        parallel = joblib.Parallel(n_jobs, return_as="generator", batch_size=1)
        yield from parallel(joblib.delayed(_run)(job, chunk) for chunk in chunks)
        return
    n_threads = joblib.effective_n_jobs(n_jobs) if n_jobs < 0 else n_jobs
    with serial_blas:
        if n_threads == 1 or total == 1:
            yield from (_run(job, chunk) for chunk in chunks)
        else:
            yield from _on_threads(job, chunks, n_threads)


def _on_threads(job: _Job[T], chunks: Iterable[Any], n_threads: int) -> Iterator[T]:
    """Stand in for joblib's threading backend, which polls every 10 ms: longer than many jobs."""
    pool = ThreadPoolExecutor(n_threads)
    pending: deque[Future[T]] = deque()
    try:
        for chunk in chunks:
            pending.append(pool.submit(_run, job, chunk))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
