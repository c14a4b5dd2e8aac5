"""Which photos a model has seen, so that they are kept out of its evaluation.

A history holds hashes alone, and no readable name. Whoever has a photo, or guesses a patient's number, can still test
whether it is among them. So a history never enters a checkpoint. It lives in the run's `private/` folder and in the
owner's cache, and travels only when the owner copies it beside a model.
"""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from ..imaging.fingerprints import FREQUENCIES, copy_numbers
from ..inference.locate import STARTER
from ..utils.files import private_cache, write_atomically
from ..utils.records import Stored
from .cache import with_pixels
from .names import group_name
from .samples import Dataset, Sample, Split
from .splits import lesions

# "train": learnt from, or set int8 ranges. "val": stopped training, or set the threshold. "test": held out.
# "layers": chose which layers of an export stay in float.
Use = Literal["train", "val", "layers", "test"]
_USES: tuple[Use, ...] = get_args(Use)
Fingerprint = Annotated[str, Field(pattern=f"^[0-9a-f]{{{FREQUENCIES**2 // 4}}}$")]


def file_name(identity: str) -> str:
    return f"history-{identity}.json"


def hashed(group: str) -> str:
    return hashlib.sha256(f"cofida-mobile group {group}".encode(errors="replace")).hexdigest()[:16]


class History(Stored):
    format: int = 2
    complete: bool = True  # False where the record of the model's training is not on this machine
    photos: dict[Use, list[str]] = {}  # digests of the files
    groups: dict[Use, list[str]] = {}  # hashes of the names
    fingerprints: dict[str, Fingerprint] = {}  # by digest

    @model_validator(mode="before")
    @classmethod
    def _hash_format_1s_names(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and stored.get("format") == 1:
            groups = dict(stored.get("groups", {})).items()
            stored = stored | {"groups": {use: [hashed(group_name(n) or n) for n in names] for use, names in groups}}
        return stored

    @classmethod
    def find(cls, model: Path, identity: str) -> Self:
        """Beside the model, in its run, and in the cache. Another user's, which cannot be read, is not there."""
        folders = (STARTER.parent, model.parent, model.parent / "private", private_cache())
        places = {folder / file_name(identity) for folder in folders}
        known = [cls.parse(place.read_bytes(), place) for place in sorted(places) if os.access(place, os.R_OK)]
        return sum(known, cls()).changed(complete=any(record.complete for record in known))

    @classmethod
    def of(cls, samples: Sequence[Sample], use: Use | None = None) -> Self:
        """The samples, each under `use`, or else under its own split."""
        parts = {part: [s for s in samples if (use or s.split) == part] for part in _USES}
        return cls(
            photos={part: sorted({s.digest for s in some}) for part, some in parts.items()},
            groups={part: sorted({hashed(s.group) for s in some if s.group}) for part, some in parts.items()},
            fingerprints={s.digest: s.fingerprint.hex() for s in samples if s.fingerprint},
        )

    def __add__(self, other: History) -> Self:
        def union(a: dict[Use, list[str]], b: dict[Use, list[str]]) -> dict[Use, list[str]]:
            return {use: sorted({*a.get(use, ()), *b.get(use, ())}) for use in _USES}

        return type(self)(
            complete=self.complete and other.complete,
            photos=union(self.photos, other.photos),
            groups=union(self.groups, other.groups),
            fingerprints=self.fingerprints | other.fingerprints,
        )

    def save(self, identity: str, run: Path | None = None) -> None:
        for folder in [private_cache(), *([run / "private"] if run else [])]:
            write_atomically(folder / file_name(identity), self.model_dump_json(), mode=0o600)

    def recognise(self, data: Dataset, sizes: Sequence[int], keep: bool = True) -> Dataset:
        """The data, in which each copy names its original: a photo in this history, or else in the data itself.

        A photo whose fingerprint is not known yet is decoded at `sizes`, and with `keep` its pixels stay at hand.
        """
        known = {digest: bytes.fromhex(text) for digest, text in self.fingerprints.items()}
        fresh = iter(with_pixels([s for s in data.samples if not (s.fingerprint or s.digest in known)], sizes, keep))
        samples = [
            s if s.fingerprint else replace(s, fingerprint=known[s.digest]) if s.digest in known else next(fresh)
            for s in data.samples
        ]
        own = {sample.digest: sample.fingerprint for sample in samples}
        digests = [*own, *(known.keys() - own.keys())]
        found = copy_numbers([own.get(digest) or known[digest] for digest in digests], len(own))
        number = dict(zip(digests, found.tolist(), strict=True))
        rank = {digest: _USES.index(use) for use in reversed(_USES) for digest in self.photos.get(use, ())}
        originals: dict[int, str] = {}
        for digest in sorted(digests, key=lambda digest: (rank.get(digest, len(_USES)), digest)):
            originals.setdefault(number[digest], digest)
        return data.having(
            s if (first := originals[number[s.digest]]) == s.photo else replace(s, original=first) for s in samples
        )

    def uses(self, data: Dataset, among: Sequence[Use] = ("train", "val", "test")) -> list[Use | None]:
        """For each sample, the first use in `among` that the model made of any photo of its lesion or patient."""
        photos, groups = (
            {key: use for use in reversed(among) for key in keys.get(use, ())}
            for keys in (self.photos, {} if data.unrelated_groups else self.groups)
        )
        result: list[Use | None] = [None] * len(data.samples)
        for unit in lesions(data) if photos or groups else ():
            members = [data.samples[index] for index in unit]
            found = {photos.get(key) for s in members for key in (s.digest, s.photo)}
            found |= {groups.get(hashed(group)) for group in {s.group for s in members} if group}
            use = next((use for use in among if use in found), None)
            for index in unit:
                result[index] = use
        return result

    def with_its_splits(self, data: Dataset) -> Dataset:
        """The data, with each lesion that the model has seen in the split that it had then."""
        splits: dict[Use | None, Split] = {"train": "train", "val": "val", "test": "test"}
        uses = zip(data.samples, self.uses(data), strict=True)
        return data.having(replace(sample, split=splits[use]) if use else sample for sample, use in uses)
