"""What each real photo showed of one file. Evidence belongs to the file's bytes, and adds up over runs.

It holds hashes of the photos, so like a history it stays in the owner's cache and in the folder's `private/`.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cofida_mobile.data import Sample
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.utils.files import private_cache, write_atomically
from cofida_mobile.utils.records import Stored

Row = tuple[float, float | None, float]  # the reference's score, the file's, and the error
Findings = tuple[float, float, float, float, float]  # `gate.retake_findings`, and then `gate.misdecided`


class Evidence(Stored):
    format: int = 2
    sha256: str
    runtimes: dict[str, dict[str, Row]] = {}  # by runtime, and then by photo
    other_outputs: dict[str, dict[str, Findings]] = {}  # likewise, with the generated and spoilt images

    @classmethod
    def find(cls, sha256: str, folder: Path) -> Self:
        found = cls(sha256=sha256)
        for place in _places(sha256, folder):
            if os.access(place, os.R_OK):
                stored = cls.parse(place.read_bytes(), place)
                found = found._with(stored.runtimes, stored.other_outputs)
        return found

    def adding(
        self, runtime: str, photos: Sequence[Sample], made: Sequence[Pixels], rows: NDArray, findings: NDArray
    ) -> Self:
        """`rows` are of the photos, and `findings` of the `made` images too. One that was judged before counts once."""
        names = chain((f"{photo.photo} {photo.box}".encode() for photo in photos), map(np.ndarray.tobytes, made))
        keys = [hashlib.sha256(f"{self.sha256} ".encode() + name).hexdigest()[:16] for name in names]
        scores = [(wanted, None if np.isnan(got) else got, error) for wanted, got, error in rows.tolist()]
        return self._with(
            {runtime: dict(zip(keys[: len(photos)], scores, strict=True))},
            {runtime: dict(zip(keys, findings.tolist(), strict=True))},
        )

    def _with(self, runtimes: Mapping[str, dict], other_outputs: Mapping[str, dict]) -> Self:
        def merged(old: Mapping[str, dict], new: Mapping[str, dict]) -> dict[str, dict]:
            return {name: old.get(name, {}) | new.get(name, {}) for name in (*old, *new)}

        return self.changed(
            runtimes=merged(self.runtimes, runtimes), other_outputs=merged(self.other_outputs, other_outputs)
        )

    def findings(self, runtime: str) -> NDArray:
        return np.array(list(self.other_outputs[runtime].values()))

    def rows(self, runtime: str) -> NDArray:
        return np.array(list(self.runtimes.get(runtime, {}).values()), float).reshape(-1, 3)

    def save(self, folder: Path) -> None:
        if any(self.runtimes.values()):
            (folder / "private").mkdir(mode=0o700, exist_ok=True)
            for place in _places(self.sha256, folder):
                write_atomically(place, self.model_dump_json(), mode=0o600)


def _places(sha256: str, folder: Path) -> list[Path]:
    return [place / f"evidence-{sha256[:16]}.json" for place in (folder / "private", private_cache())]
