"""An export folder. A model file stands in it only while its last verdict is not a failure."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.errors import CheckFailedError, InputError
from cofida_mobile.utils.files import locked, sha256, write_atomically
from cofida_mobile.utils.interrupts import stop_if_interrupted, uninterrupted

from .backend import BACKENDS, Backend
from .handouts import CARD, HANDOUTS, handouts, is_handout
from .parity.results import Entry, Parity


@dataclass(frozen=True)
class ExportFolder:
    path: Path

    @classmethod
    def existing(cls, path: Path) -> Self:
        folder = cls(path)
        if not folder.reference.is_file() or not (folder.backends() or any(folder.failed.glob("*.rejected"))):
            raise InputError(f"{path}: holds no exported model with its reference.safetensors; run `export` first")
        return folder

    @property
    def reference(self) -> Path:
        return self.path / "reference.safetensors"

    @property
    def failed(self) -> Path:
        return self.path / "failed"

    def backends(self) -> list[Backend]:
        return [backend for backend in BACKENDS if (self.path / backend.file).exists()]

    def holds(self, checkpoint: Checkpoint) -> bool:
        return self.reference.is_file() and sha256(self.reference).startswith(checkpoint.identity)

    def check(self, checkpoint: Checkpoint, overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: a file, not a folder")
        ours = [self.reference.name, "parity.json", "report.html", *(backend.file for backend in BACKENDS)]
        taken = [name for name in ours if (self.path / name).exists()]
        if taken and not overwrite and not self.holds(checkpoint):
            raise InputError(
                f"{self.path}: holds {', '.join(taken)} of another model; choose another --out, or add --overwrite"
            )
        for path in (self.path / name for name in HANDOUTS if not overwrite):
            if path.exists() and not is_handout(path):
                raise InputError(f"{path}: not written by an export; choose another --out, or add --overwrite")

    def check_unchanged(self, checkpoint: Checkpoint, backends: list[Backend]) -> None:
        """A file that no verdict describes was edited, or is the user's own."""
        judged = {entry.target for entry in self.earlier_entries(checkpoint)}
        for backend in backends:
            if (self.path / backend.file).exists() and backend.name not in judged:
                raise InputError(
                    f"{self.path / backend.file}: changed since its export; choose another --out, or add --overwrite"
                )

    def recorded(self, checkpoint: Checkpoint) -> list[Entry]:
        """Every verdict here on a file of this model, the latest first."""
        return [*self._entries_in(self.path, checkpoint), *self._entries_in(self.failed, checkpoint)]

    def failed_on_photos(self, checkpoint: Checkpoint) -> list[Entry]:
        """The strongest failure first. One is void once its file has passed on more."""
        passed = {entry.sha256 for entry in self._entries_in(self.path, checkpoint) if entry.verdict == "pass"}
        entries = sorted(self._entries_in(self.failed, checkpoint), key=lambda entry: -entry.photos.real)
        return [
            entry for entry in entries if entry.verdict == "fail" and entry.photos.real and entry.sha256 not in passed
        ]

    def record_failure(self, checkpoint: Checkpoint, parity: Parity) -> None:
        """Earlier failures on more real photos stay on record."""
        weakest = min(entry.photos.real for entry in parity.entries)
        now = {(entry.sha256, entry.runtime) for entry in parity.entries}
        stronger = [
            entry
            for entry in self.failed_on_photos(checkpoint)
            if entry.photos.real > weakest and (entry.sha256, entry.runtime) not in now
        ]
        self._write_results(self.failed, parity.changed(entries=[*parity.entries, *stronger]))

    def describe(self, checkpoint: Checkpoint, parity: Parity) -> None:
        """Record new verdicts on the files that are here."""
        self._write_results(self.path, parity)
        if (card := self.path / CARD).exists() and is_handout(card):
            write_atomically(card, handouts(checkpoint, parity)[CARD])

    @staticmethod
    def _entries_in(folder: Path, checkpoint: Checkpoint) -> list[Entry]:
        record = folder / "parity.json"
        parity = Parity.parse(record.read_bytes(), record) if record.is_file() else None
        return parity.entries if parity and parity.reference == checkpoint.identity else []

    def _write_results(self, folder: Path, parity: Parity) -> None:
        from .parity.report import render

        write_atomically(folder / "report.html", render(parity, shlex.quote(self.path.name or ".")))
        write_atomically(folder / "parity.json", parity.model_dump_json(indent=1) + "\n")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden place for files that have no verdict yet, held by one process at a time."""
        drafts = self.path / ".unverified"
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path / ".lock", self.path):
            _remove(drafts)  # left by a kill
            drafts.mkdir()
            try:
                yield drafts
            finally:
                _remove(drafts)
                _remove(self.path / ".lock")

    def earlier_entries(self, checkpoint: Checkpoint) -> list[Entry]:
        """The verdicts that still describe a file here."""
        hashes = {backend.name: sha256(self.path / backend.file) for backend in self.backends()}
        entries = self._entries_in(self.path, checkpoint) if self.holds(checkpoint) else []
        return [entry for entry in entries if hashes.get(entry.target) == entry.sha256]

    def publish(self, drafts: Path, checkpoint: Checkpoint, parity: Parity) -> None:
        """Move the drafts in. Only renames remain once the first old file is touched."""
        self._write_results(drafts, parity)
        for name, content in handouts(checkpoint, parity).items():
            write_atomically(drafts / name, content)
        write_atomically(drafts / self.reference.name, checkpoint.path.read_bytes())
        fresh = [backend.file for backend in BACKENDS if (drafts / backend.file).exists()]
        stale = fresh if self.holds(checkpoint) else [backend.file for backend in BACKENDS]
        # Models leave first and arrive last, so that a kill never leaves one beside another's reference.
        with uninterrupted():
            for name in stale:
                if (self.path / name).exists():
                    (self.path / name).rename(drafts / f"old.{name}")
            for name in (self.reference.name, "parity.json", "report.html", *HANDOUTS, *fresh):
                (drafts / name).replace(self.path / name)

    def reject(self, backend: Backend) -> Path:
        """Move a model that failed to where no build will pick it up. Nothing is deleted."""
        stop_if_interrupted()
        self.failed.mkdir(exist_ok=True)
        model = self.path / backend.file
        rejected = self.failed / f"{backend.file}.{sha256(model)[:8]}.rejected"
        _remove(rejected)
        return model.rename(rejected)

    def rejected(self, backend: Backend, checkpoint: Checkpoint) -> Path | None:
        places = (self.failed / f"{backend.file}.{entry.sha256[:8]}.rejected" for entry in self.recorded(checkpoint))
        return next((place for place in places if place.exists()), None)

    def restore(self, backend: Backend, rejected: Path) -> None:
        rejected.rename(self.path / backend.file)

    def require_passed(self, name: str) -> None:
        """A file that is not the one that passed must not be served under that model's identity."""
        record = self.path / "parity.json"
        entries = Parity.parse(record.read_bytes(), record).entries if record.is_file() else []
        digest = sha256(self.path / name)
        if {entry.verdict for entry in entries if entry.sha256 == digest} != {"pass"}:
            raise CheckFailedError(f"{self.path / name}: not the file that passed here; run `parity` on the folder")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
