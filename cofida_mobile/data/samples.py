"""The one shape that every reader produces."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..errors import InputError
from ..imaging.photos import Box
from .names import plain

if TYPE_CHECKING:
    from .cache import Slot

Split = Literal["train", "val", "test"]
DEFAULT_DOMAIN = "all"
FITZPATRICK = "Fitzpatrick skin types: 1 or I is the lightest, and 6 or VI the darkest"


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str | None = None
    group: str | None = None  # the patient, or else the lesion; its photos stay in one split
    domain: str = DEFAULT_DOMAIN
    split: Split | None = None
    skin_tone: str | None = None
    box: Box | None = None
    concepts: tuple[float, ...] = ()  # in the order of `Dataset.concepts`; NaN where its data set has no such score
    lesion: str | None = field(default=None, compare=False)  # where one is named; only for counting
    digest: str = ""  # of the file's bytes, from `read_data`
    fingerprint: bytes = b""  # of what it shows, once it is decoded
    original: str = ""  # the digest of the photo that it is a copy of, from `History.recognise`
    stored: Slot | None = field(default=None, compare=False, repr=False)

    @property
    def photo(self) -> str:
        """The same for all copies of one photo."""
        return self.original or self.digest


@dataclass(frozen=True)
class Dataset:
    origin: Path
    samples: tuple[Sample, ...]
    concepts: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()  # inherited by every model that learns from it
    remarks: tuple[str, ...] = ()  # what was passed over, and why
    problems: tuple[str, ...] = ()  # rows that cannot be read. `read_data` stops at these
    tone_scale: str = ""  # what its skin tones are, and which end is dark
    published: bool = False  # a public set, which its user cannot be asked to correct
    unrelated_groups: bool = False  # its "patient 7" is not the "patient 7" that a model has seen

    def having(self, samples: Iterable[Sample]) -> Dataset:
        return replace(self, samples=tuple(samples))

    def remarking(self, *remarks: str) -> Dataset:
        return replace(self, remarks=(*self.remarks, *remarks))

    def all_in(self, split: Split) -> Dataset:
        return self.having(replace(sample, split=split) for sample in self.samples)

    def with_concepts(self, names: tuple[str, ...]) -> Dataset:
        """Only these concept scores, in this order."""
        if missing := [name for name in names if name not in self.concepts]:
            raise InputError(f"{self.origin}: lacks the teacher's concept scores for {', '.join(missing)}")
        return self._scored_for(names)

    @classmethod
    def joined(cls, sets: Sequence[Dataset]) -> Dataset:
        """A group's name means the same patient in all of them."""
        if len(sets) == 1:
            return sets[0]
        concepts = tuple(sorted({name for data in sets for name in data.concepts}))
        return replace(
            sets[0],
            origin=Path(" + ".join(data.name for data in sets)),
            samples=tuple(chain.from_iterable(data._scored_for(concepts).samples for data in sets)),
            concepts=concepts,
            published=all(data.published for data in sets),
            terms=tuple(dict.fromkeys(term for data in sets for term in data.terms)),
            remarks=tuple(remark for data in sets for remark in data.remarks),
        )

    def _scored_for(self, names: tuple[str, ...]) -> Dataset:
        if names == self.concepts:
            return self
        columns = [self.concepts.index(name) if name in self.concepts else -1 for name in names]
        samples = (replace(s, concepts=tuple((*s.concepts, math.nan)[at] for at in columns)) for s in self.samples)
        return replace(self, samples=tuple(samples), concepts=names)

    @property
    def name(self) -> str:
        """For reports, which must not give away where the data lies."""
        return self.origin.resolve().name

    @property
    def domains(self) -> list[str]:
        return sorted({sample.domain for sample in self.samples})

    def domain_named(self, name: str) -> str:
        if (domain := next((domain for domain in self.domains if plain(domain) == plain(name)), None)) is None:
            raise InputError(f"{self.origin}: has no domain {name!r}, only {', '.join(self.domains)}")
        return domain
