"""Writing that leaves either the old file or the whole new one."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic_core import to_jsonable_python

from ..errors import InputError
from .interrupts import stop_if_interrupted

MAX_TEXT_BYTES = 2**20


def write_atomically(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        stop_if_interrupted()
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    """A short file of the user's, such as a recipe."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES // 2**20} MB for a file of this kind")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, as_json(content))


def as_json(content: Any) -> str:
    return json.dumps(to_jsonable_python(content), indent=2, allow_nan=False, ensure_ascii=False) + "\n"


@contextmanager
def locked(lock: Path, folder: Path) -> Iterator[None]:
    """Hold `folder` for one process. The system frees the lock when its holder dies."""
    from filelock import FileLock, Timeout  # it imports asyncio, which most commands do without

    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another process is working in this folder") from None
    with held:
        yield


def sha256(path: Path) -> str:
    """The hash of a file, or of a folder's relative paths and file hashes in sorted order."""
    if path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
        listing = "".join(f"{sha256(path / name)}  {name}\n" for name in names)
        return hashlib.sha256(listing.encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def private_cache() -> Path:
    """A folder for what must not travel with a run or an export, readable by its owner only."""
    (folder := cache_path()).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cache_path() -> Path:
    return Path(os.environ.get("COFIDA_CACHE") or user_cache_path("cofida-mobile"))
