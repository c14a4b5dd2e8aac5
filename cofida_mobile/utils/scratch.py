"""Folders in the cache that hold patients' photos for the length of one command."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from .files import cache_path, locked, private_cache


@contextmanager
def scratch_folder() -> Iterator[Path]:
    remove_abandoned()
    with _held(private_cache() / f"kit-{secrets.token_hex(8)}") as folder:
        folder.mkdir(mode=0o700)
        yield folder


def remove_abandoned() -> None:
    """Those of a command that was killed, or whose terminal was closed. Its lock ended with it."""
    for folder in cache_path().glob("kit-*/"):
        with suppress(InputError), _held(folder):
            pass


@contextmanager
def _held(folder: Path) -> Iterator[Path]:
    with locked(lock := folder.with_suffix(".lock"), folder):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
