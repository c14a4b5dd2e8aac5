"""Which photos a model has seen, so that they are kept out of its evaluation.

Hashes and group names could identify a patient, so they never enter a checkpoint. They live in the run's
`private/` folder, and in the owner's cache, where copies and exports of the model find them too.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self, get_args

from ..inference.locate import STARTER
from ..utils.files import private_cache, write_atomically
from ..utils.records import Stored
from . import Dataset, Sample, Split
from .splits import lesions

# "train": learnt from, or set int8 ranges. "val": stopped training, or set the threshold. "test": held out.
# "layers": chose which layers of an export stay in float.
Use = Literal["train", "val", "layers", "test"]
_USES: tuple[Use, ...] = get_args(Use)


class History(Stored):
    complete: bool = True  # False where the record of the model's training is not on this machine
    photos: dict[Use, list[str]] = {}  # content hashes
    groups: dict[Use, list[str]] = {}

    @classmethod
    def find(cls, model: Path, identity: str) -> Self:
        name = f"history-{identity}.json"
        places = [folder / name for folder in (STARTER.parent, model.parent / "private", private_cache())]
        known = [cls.parse(place.read_bytes(), place) for place in places if place.is_file()]
        return sum(known, cls()).changed(complete=any(record.complete for record in known))

    @classmethod
    def of(cls, samples: tuple[Sample, ...], use: Use | None = None) -> Self:
        """The samples, each under `use`, or else under its own split."""
        parts = {part: [s for s in samples if (use or s.split) == part] for part in _USES}
        return cls(
            photos={part: sorted({s.digest for s in some}) for part, some in parts.items()},
            groups={part: sorted({s.group for s in some if s.group}) for part, some in parts.items()},
        )

    def __add__(self, other: "History") -> Self:
        def union(a: dict[Use, list[str]], b: dict[Use, list[str]]) -> dict[Use, list[str]]:
            return {use: sorted({*a.get(use, ()), *b.get(use, ())}) for use in _USES}

        return type(self)(
            complete=self.complete and other.complete,
            photos=union(self.photos, other.photos),
            groups=union(self.groups, other.groups),
        )

    def save(self, identity: str, run: Path | None = None) -> None:
        for folder in [private_cache(), *([run / "private"] if run else [])]:
            write_atomically(folder / f"history-{identity}.json", self.model_dump_json(), mode=0o600)

    def uses(self, data: Dataset, among: Sequence[Use] = ("train", "val", "test")) -> list[Use | None]:
        """For each sample, the first use in `among` that the model made of any photo of its lesion."""
        photos, groups = (
            {key: use for use in reversed(among) for key in keys.get(use, ())} for keys in (self.photos, self.groups)
        )
        if not data.public and not any(sample.digest in photos for sample in data.samples):
            groups = {}  # "patient 7" of an unrelated table is somebody else
        result: list[Use | None] = [None] * len(data.samples)
        for unit in lesions(data):
            members = [data.samples[index] for index in unit]
            found = {photos.get(s.digest) for s in members} | {groups.get(s.group or "") for s in members}
            use = next((use for use in among if use in found), None)
            for index in unit:
                result[index] = use
        return result

    def with_its_splits(self, data: Dataset) -> Dataset:
        """The data, with each lesion that the model has seen in the split that it had then."""
        splits: dict[Use | None, Split] = {"train": "train", "val": "val", "test": "test"}
        uses = zip(data.samples, self.uses(data), strict=True)
        return data.having(replace(sample, split=splits.get(use, sample.split)) for sample, use in uses)
