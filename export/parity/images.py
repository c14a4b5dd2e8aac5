"""The images that a file is judged on, and those set aside to choose its layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import Self

import numpy as np

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.data import Dataset, Sample
from cofida_mobile.data.cache import PhotoCache
from cofida_mobile.data.history import History
from cofida_mobile.data.splits import lesions
from cofida_mobile.description import RETAKE_REASONS, Outputs, Probabilities, Scores
from cofida_mobile.imaging.generated import spanning_lesions
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.imaging.spoiling import spoil
from cofida_mobile.inference.batches import concatenated, map_batches
from cofida_mobile.utils.progress import note, track

from .gate import MIN_EACH_SIDE, MIN_IMAGES

SET_ASIDE = 64
SPOILT = 40
_JUDGED_SEED, _SET_ASIDE_SEED = 1, 2


@dataclass(frozen=True)
class Images:
    """Real photos followed by generated images, with the reference's predictions."""

    real: Sequence[Sample]
    cache: PhotoCache
    generated: Sequence[Pixels]
    outputs: Outputs

    @classmethod
    def filled(cls, checkpoint: Checkpoint, real: Sequence[Sample], total: int, each_side: int, seed: int) -> Self:
        """The real photos, and as many generated images as it takes to reach the two minimums."""
        description = checkpoint.description
        threshold, size = description.threshold.value, description.preprocessing.size

        def score(pixels: Pixels) -> Scores:
            return description.task.scores(checkpoint.probabilities(pixels))

        cache = PhotoCache(real, [size])
        photos = track(cache.each(range(len(real))), "Running PyTorch", len(real))
        parts = [map_batches(checkpoint.outputs, photos)] if real else []
        flagged = sum(int(description.flags(part.probabilities).sum()) for part in parts)
        above, below = (max(0, each_side - count) for count in (flagged, len(real) - flagged))
        gap = max(0, total - len(real) - above - below)
        above, below = above + gap // 2, below + gap - gap // 2
        generated = list(spanning_lesions(score, threshold, below, above, size, seed)) if above + below else []
        parts += [map_batches(checkpoint.outputs, generated)] if generated else []
        return cls(real, cache, generated, concatenated(parts))

    @property
    def reference(self) -> Probabilities:
        return self.outputs.probabilities

    def __len__(self) -> int:
        return len(self.reference)

    def __getitem__(self, index: int) -> Pixels:
        return self.cache.get(index) if index < len(self.real) else self.generated[index - len(self.real)]

    def pixels(self) -> Pixels:
        return np.stack([self[index] for index in range(len(self))])

    def each(self, what: str) -> Iterator[Pixels]:
        return track(chain(self.cache.each(range(len(self.real))), self.generated), what, len(self))


class ImagePool:
    """Keeps the two uses apart: no photo that set a range or chose a layer is ever judged."""

    def __init__(self, checkpoint: Checkpoint, data: Dataset | None) -> None:
        self._checkpoint, self.has_photos = checkpoint.for_many_photos(), data is not None
        self.history = History.find(checkpoint.path, checkpoint.identity)
        self._data = data and self.history.recognise(data, [checkpoint.description.preprocessing.size])
        self._set_aside: Images | None = None
        self._spoilt: Images | None = None
        if data and checkpoint.description.ranges and not self.history.complete:
            note("Which photos set this model's int8 ranges is unknown here, so they could be among those judged.")
        self._choose()
        if self.left_out:
            note(
                f"Not judged: {self.left_out} photos of lesions that trained the model or calibrated its quantization."
            )

    def _choose(self) -> None:
        uses = (
            zip(self._data.samples, self.history.uses(self._data, ("train", "layers")), strict=True)
            if self._data
            else ()
        )
        self._spent: list[Sample] = []
        fresh: list[Sample] = []
        for sample, use in uses:
            (self._spent if use else fresh).append(sample)
        distinct = list({(sample.photo, sample.box): sample for sample in fresh}.values())
        self.left_out = len(self._spent)
        if len(distinct) < len(fresh):
            note(f"{len(fresh) - len(distinct)} photos are copies of others, and count once.")
        self._fresh = distinct
        self._judged: Images | None = None

    @property
    def judged(self) -> Images:
        """Run when first needed, since photos may be set aside before that."""
        if self._judged is None:
            self._judged = Images.filled(self._checkpoint, self._fresh, MIN_IMAGES, MIN_EACH_SIDE, _JUDGED_SEED)
        return self._judged

    def spoilt(self) -> Images:
        """Judged images that should get a retake, for each reason. No photo of a lesion would put that to the test."""
        if self._spoilt is None:
            random, reasons = np.random.default_rng(_JUDGED_SEED), cycle(RETAKE_REASONS)
            chosen = np.linspace(0, len(self.judged) - 1, SPOILT, dtype=int)
            images = [spoil(self.judged[index], next(reasons), random) for index in chosen]
            self._spoilt = Images((), self.judged.cache, images, map_batches(self._checkpoint.outputs, images))
        return self._spoilt

    def set_aside(self) -> Images:
        """Images to choose layers on. With no spent photos at hand, up to a quarter of the judged ones move here."""
        if self._set_aside is None:
            if self._data and not self._spent:
                units = [[self._data.samples[index] for index in unit] for unit in lesions(self._data)]
                units.sort(key=lambda unit: unit[0].digest)
                taken = tuple(sample for unit in units[: min(SET_ASIDE, len(units) // 4)] for sample in unit)
                self.history += History.of(taken, "layers")
                self._choose()
            real = sorted(self._spent, key=lambda sample: sample.digest)[:SET_ASIDE]
            # Whenever generated images are judged, some must help to choose as well.
            total = len(real) + SET_ASIDE // 2 if real and self.judged.generated else SET_ASIDE
            self._set_aside = Images.filled(self._checkpoint, real, total, 0, _SET_ASIDE_SEED)
        return self._set_aside
