"""Ctrl-C always stops a command, and never between two renames that belong together.

Python raises KeyboardInterrupt wherever it happens to be, and a converter's callback or bare `except` may swallow it.
So the key press is also remembered, and raised again at the next safe place.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_pressed = threading.Event()


def stop_if_interrupted() -> None:
    if _pressed.is_set():
        raise KeyboardInterrupt


@contextmanager
def remembering_interrupts() -> Iterator[None]:
    """If Ctrl-C was pressed inside, this ends in KeyboardInterrupt, whatever became of the first one."""

    def remember_and_raise(*_: Any) -> None:
        _pressed.set()
        raise KeyboardInterrupt

    with _handled_by(remember_and_raise):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Does not start after a Ctrl-C, and holds one back until it has ended."""
    stop_if_interrupted()
    with _handled_by(lambda *_: _pressed.set()):
        yield


@contextmanager
def _handled_by(handler: Callable[..., None]) -> Iterator[None]:
    """A caller that handles or ignores the signal in its own way is left to do so."""
    before = signal.getsignal(signal.SIGINT)
    outermost = before is signal.default_int_handler
    ours = outermost or getattr(before, "__module__", None) == __name__
    if not ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        try:
            stop_if_interrupted()
        finally:
            if outermost:
                _pressed.clear()
