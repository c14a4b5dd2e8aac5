"""An ordered map over threads. Pillow, OpenCV and the runtimes all release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

CORES = min(os.cpu_count() or 1, 16)


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T], threads: int = CORES) -> Iterator[R]:
    with ThreadPoolExecutor(threads) as pool:
        yield from in_pool(pool, function, items, ahead=2 * threads)


def in_pool[T, R](pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Unlike `Executor.map`, this runs only a little ahead of its consumer, so memory stays flat."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
