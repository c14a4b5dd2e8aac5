"""Notes and progress bars. Both go to stderr, so that stdout holds only results."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from .interrupts import stop_if_interrupted

LOG_EVERY_SECONDS = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    console.print(message)


@contextmanager
def silenced() -> Iterator[None]:
    quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = quiet


def track[T](items: Iterable[T], what: str, total: int, done: int = 0) -> Iterator[T]:
    """A bar with the time left on a terminal; an occasional line in a log file."""
    items = _until_interrupted(items)
    if console.is_terminal:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, completed=done, description=what)
        return
    started = logged = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - logged > LOG_EVERY_SECONDS:
            left = timedelta(seconds=round((now - started) / count * (total - done - count)))
            note(f"{what}: {done + count}/{total}, {left} left")
            logged = now


def _until_interrupted[T](items: Iterable[T]) -> Iterator[T]:
    for item in items:
        stop_if_interrupted()
        yield item
