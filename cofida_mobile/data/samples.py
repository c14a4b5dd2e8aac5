"""The one shape that every reader produces."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..errors import InputError, refuse
from ..imaging.photos import Box
from ..utils.files import sha256
from ..utils.threads import in_threads

Split = Literal["train", "val", "test"]
DEFAULT_DOMAIN = "all"


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str | None = None
    group: str | None = None  # the lesion or patient; its photos stay in one split
    domain: str = DEFAULT_DOMAIN
    split: Split | None = None
    skin_tone: str | None = None
    box: Box | None = None
    concepts: tuple[float, ...] = ()  # in the order of `Dataset.concepts`
    digest: str = ""  # of the file's content; filled in by `Dataset.of`


@dataclass(frozen=True)
class Dataset:
    origin: Path
    samples: tuple[Sample, ...]
    concepts: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()  # inherited by every model that learns from it
    public: bool = False  # its group names mean the same lesions in every copy

    @classmethod
    def of(
        cls,
        origin: Path,
        samples: list[Sample],
        problems: Iterable[str] = (),
        concepts: tuple[str, ...] = (),
        terms: tuple[str, ...] = (),
        public: bool = False,
    ) -> "Dataset":
        """Hash the photos, and stop on any of the reader's `problems` or any file that will not open."""
        hashed = list(in_threads(_with_digest, samples))
        unopened = [item for item in hashed if isinstance(item, str)]
        refuse(f"{origin}: rows or photos that cannot be read", [*problems, *unopened])
        if not samples:
            raise InputError(f"{origin}: holds no photos")
        return cls(origin, tuple(s for s in hashed if isinstance(s, Sample)), concepts, terms, public)

    def having(self, samples: Iterable[Sample]) -> "Dataset":
        return replace(self, samples=tuple(samples))

    def all_in(self, split: Split) -> "Dataset":
        return self.having(replace(sample, split=split) for sample in self.samples)

    def with_concepts(self, names: tuple[str, ...]) -> "Dataset":
        """Only these concept scores, in this order."""
        if missing := [name for name in names if name not in self.concepts]:
            raise InputError(f"{self.origin}: lacks the teacher's concept scores for {', '.join(missing)}")
        columns = [self.concepts.index(name) for name in names]
        samples = (replace(s, concepts=tuple(s.concepts[column] for column in columns)) for s in self.samples)
        return replace(self, samples=tuple(samples), concepts=names)

    @property
    def name(self) -> str:
        """For reports, which must not give away where the data lies."""
        return self.origin.resolve().name

    @property
    def domains(self) -> list[str]:
        return sorted({sample.domain for sample in self.samples})

    def domain_named(self, name: str) -> str:
        if (domain := name.strip().casefold()) not in self.domains:
            raise InputError(f"{self.origin}: has no domain {name!r}, only {', '.join(self.domains)}")
        return domain


def _with_digest(sample: Sample) -> Sample | str:
    try:
        if sample.path.is_dir():
            return f"{sample.path}: a folder, not a photo"
        return replace(sample, digest=sha256(sample.path)[:16])
    except OSError as error:
        return f"{sample.path}: {error.strerror}"
