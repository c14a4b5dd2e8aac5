"""A run's folder: its results, and under `private/` what a resume needs."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ..checkpoint import Checkpoint, identity_of, identity_of_content, parse_checkpoint, serialised
from ..data import Dataset
from ..data.history import History
from ..errors import InputError
from ..models import Network
from ..recipe import Recipe
from ..reporting.model_card import CARD, model_card
from ..utils.files import locked, write_atomically, write_json
from ..utils.interrupts import uninterrupted
from . import processes

FORMAT = 3


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def teacher(self) -> Path:
        return self.path / "teacher.safetensors"

    @property
    def student(self) -> Path:
        """Written last: a run is finished when this exists."""
        return self.path / "student.safetensors"

    @property
    def backbone(self) -> Path:
        """What `pretrain` writes in place of a student."""
        return self.path / "backbone.safetensors"

    @property
    def finished(self) -> bool:
        return self.student.exists() or self.backbone.exists()

    @property
    def recipe(self) -> Path:
        return self.path / "recipe.toml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def private(self) -> Path:
        return self.path / "private"

    @property
    def _record(self) -> Path:
        return self.private / "run.json"

    @property
    def _resume(self) -> Path:
        return self.private / "resume"

    def forget_progress(self) -> None:
        if processes.MAIN:
            shutil.rmtree(self._resume, ignore_errors=True)

    def state(self, stage: str) -> Path:
        return self._resume / f"{stage.lower()}.safetensors"

    def check_free(self, overwrite: bool) -> None:
        """The part of `check` that can be told before any photo is read."""
        if processes.MAIN and self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: a file, not a folder")
        if processes.MAIN and self.finished and not overwrite:
            raise InputError(f"{self.path}: holds a finished run; choose another --out, or add --overwrite")

    def check(self, inputs: object, overwrite: bool) -> None:
        """Refuse a folder whose contents a run on `inputs` would destroy or wrongly continue."""
        self.check_free(overwrite)
        if overwrite or not processes.MAIN:
            return
        if self._record.exists():
            if self._resume.exists() and self._stored() != _record_of(inputs):
                raise InputError(
                    f"{self.path}: holds an unfinished run with other data or settings, or of another release; "
                    "repeat its command to resume it, choose another --out, or add --overwrite"
                )
        elif taken := [path.name for path in self._results if path.exists()]:
            raise InputError(f"{self.path}: already holds {taken[0]}; choose another --out, or add --overwrite")

    @contextmanager
    def started(self, inputs: object, recipe: Recipe, overwrite: bool, keep: Path | None = None) -> Iterator[RunWriter]:
        """Hold the folder for one run. `keep` is an input, and stays even when it lies in the folder."""
        if not processes.MAIN:
            yield RunWriter(self, None)
            return
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.private / "lock", self.path):
            self.check(inputs, overwrite)
            # A finished run stays whole until the one that replaces it is finished too.
            drafts = RunFolder(self._resume / "results") if self.finished else self
            if self._stored() != _record_of(inputs):
                self.forget_progress()
                drafts._clear(keep)
            write_json(self._record, _record_of(inputs))
            write_atomically(drafts.recipe, recipe.to_toml())
            yield RunWriter(self, drafts.path)
            if drafts != self:
                with uninterrupted():
                    self._clear(keep)
                    for path in reversed(drafts._results):
                        if path.exists():
                            path.replace(self.path / path.name)
            self.forget_progress()

    @property
    def _results(self) -> tuple[Path, ...]:
        """What marks a run as finished comes first."""
        return self.student, self.backbone, self.teacher, self.metrics, self.report, self.path / CARD, self.recipe

    def _clear(self, keep: Path | None) -> None:
        for path in self._results:
            if not (keep and path.resolve() == keep.resolve()):
                path.unlink(missing_ok=True)

    def _stored(self) -> object:
        try:
            return json.loads(self._record.read_bytes())
        except FileNotFoundError, ValueError:
            return None


@dataclass(frozen=True)
class RunWriter:
    folder: RunFolder
    drafts: Path | None  # None: another process writes

    def record(self, metrics: dict) -> None:
        if self.drafts:
            write_json(self.drafts / self.folder.metrics.name, {"format": FORMAT, **metrics})

    def write(self, path: Path, text: str) -> None:
        if self.drafts:
            write_atomically(self.drafts / path.name, text)

    def keep(self, path: Path, tensors: dict[str, Tensor], text: str, history: History) -> bytes:
        return self.keep_content(path, serialised(tensors, text), history)

    def keep_content(self, path: Path, content: bytes, history: History) -> bytes:
        if self.drafts:
            history.save(identity_of_content(content), self.folder.path)
            write_atomically(self.drafts / path.name, content)
        return content

    def keep_network(self, path: Path, network: Network, history: History) -> Checkpoint:
        text = network.description.model_dump_json()
        if path == self.folder.student:  # before it, since the student marks a run as finished
            self.write(self.folder.path / CARD, model_card(network.description, identity_of(network)))
        return parse_checkpoint(self.keep(path, network.state_dict(), text, history), text, path)


def _record_of(inputs: object) -> dict:
    return {"format": FORMAT, "inputs": hashlib.sha256(json.dumps(inputs).encode()).hexdigest()}


def inputs_of(data: Dataset, recipe: Recipe, start: str) -> object:
    """Everything that decides a run's result. Paths are not among it, so data may move."""
    samples = [(s.digest, s.label, s.group, s.domain, s.split, s.box, s.concepts) for s in data.samples]
    return [start, recipe.model_dump(), samples, processes.COUNT]
