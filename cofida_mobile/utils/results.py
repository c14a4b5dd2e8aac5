"""Result files, such as `predict --csv`. Only an unchanged result of ours is replaced without `--overwrite`.

The cache keeps the hash of what was last written at each path. Any other content there is the user's work.
"""

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from .files import private_cache, sha256, write_atomically


class ResultFile:
    def __init__(self, path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
        """Raises at once if the file may not be written, so that no work is wasted."""
        self.path, self._overwrite, self._inputs = path, overwrite, inputs
        self._check()

    def write(self, text: str) -> None:
        self._check()  # it may have been edited meanwhile
        write_atomically(self.path, text)
        write_atomically(self._record, sha256(self.path))

    @property
    def _record(self) -> Path:
        return private_cache() / "results" / hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:32]

    def _check(self) -> None:
        path = self.path
        if not path.exists():
            return
        if not path.is_file():
            raise InputError(f"{path}: not a plain file; name a file for the result")
        unchanged = self._record.is_file() and self._record.read_text() == sha256(path)
        if not unchanged and any(place.exists() and path.samefile(place) for place in self._inputs):
            raise InputError(f"{path}: this is one of the inputs; name another file for the result")
        if self._overwrite:
            return
        if not path.stat().st_mode & stat.S_IWUSR:
            raise InputError(f"{path}: is read-only; name another file, or add --overwrite")
        if not unchanged and path.stat().st_size:
            raise InputError(
                f"{path}: exists, and is not an unchanged result of this program; name another file, or add --overwrite"
            )
