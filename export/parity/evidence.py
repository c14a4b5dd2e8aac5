"""What each real photo showed of one file. Evidence belongs to the file's bytes, and adds up over runs.

It holds hashes of the photos, so like a history it stays in the owner's cache and in the folder's `private/`.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cofida_mobile.data import Sample
from cofida_mobile.utils.files import private_cache, write_atomically
from cofida_mobile.utils.records import Stored

Row = tuple[float, float | None, float]  # the reference's score, the file's, and the error


class Evidence(Stored):
    sha256: str
    runtimes: dict[str, dict[str, Row]] = {}  # by runtime, and then by photo

    @classmethod
    def find(cls, sha256: str, folder: Path) -> Self:
        runtimes: dict[str, dict[str, Row]] = {}
        for place in _places(sha256, folder):
            if os.access(place, os.R_OK):
                for name, rows in cls.parse(place.read_bytes(), place).runtimes.items():
                    runtimes.setdefault(name, {}).update(rows)
        return cls(sha256=sha256, runtimes=runtimes)

    def adding(self, runtime: str, photos: Sequence[Sample], rows: NDArray) -> Self:
        """`rows` is photos × 3. A photo that was judged before counts once."""
        keys = (
            hashlib.sha256(f"{self.sha256} {photo.photo} {photo.box}".encode()).hexdigest()[:16] for photo in photos
        )
        new = {
            key: (a, None if np.isnan(b) else b, error) for key, (a, b, error) in zip(keys, rows.tolist(), strict=True)
        }
        return self.changed(runtimes=self.runtimes | {runtime: self.runtimes.get(runtime, {}) | new})

    def rows(self, runtime: str) -> NDArray:
        return np.array(list(self.runtimes.get(runtime, {}).values()), float).reshape(-1, 3)

    def save(self, folder: Path) -> None:
        if any(self.runtimes.values()):
            (folder / "private").mkdir(mode=0o700, exist_ok=True)
            for place in _places(self.sha256, folder):
                write_atomically(place, self.model_dump_json(), mode=0o600)


def _places(sha256: str, folder: Path) -> list[Path]:
    return [place / f"evidence-{sha256[:16]}.json" for place in (folder / "private", private_cache())]
