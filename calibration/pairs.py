"""The same spots, shot with the new camera and with one that the model is known to work on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cofida_mobile.data import Dataset, Sample
from cofida_mobile.data.cache import decoded
from cofida_mobile.description import Description
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.photos import Pixels, read_photo
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.utils.progress import note
from cofida_mobile.utils.threads import in_threads

from .matching import Match, match
from .profile import PairAgreement, Profile
from .survey import examine, make_profile

MIN_PAIRS, MAX_PHOTOS = 10, 5000
_MATCHING_SIZE = 192
_FINER = 3  # the old photo is warped at this many times the model's size, so that warping adds no blur


@dataclass(frozen=True)
class Pairs:
    """Row by row, two shots of one spot. Where their frames could be aligned, only the camera and the light differ."""

    samples: list[Sample]  # the new camera's
    new: Pixels
    old: Pixels
    aligned: NDArray[np.bool_]
    unmatched: int

    @classmethod
    def of(cls, new: Dataset, old: Dataset, student: Student) -> Self:
        size, sets = student.preprocessing.size, [_distinct(data) for data in (new, old)]
        if shared := {s.digest for s in sets[0]} & {s.digest for s in sets[1]}:
            both = next(sample.path for sample in sets[0] if sample.digest in shared)
            raise InputError(f"{both}: is also in {old.origin}; keep each camera's photos in a folder of their own")
        shots = [np.stack(list(decoded(samples, size))) for samples in sets]
        views = shots if size == _MATCHING_SIZE else [np.stack(list(decoded(some, _MATCHING_SIZE))) for some in sets]
        recoloured, familiar = _coloured_like(*shots), student.with_correction(None).features
        features = tuple(run_network(familiar, photos).numpy() for photos in (recoloured, shots[1]))
        names = tuple([sample.path.stem.casefold() for sample in samples] for samples in sets)
        matches = match(views[0], views[1], (features[0], features[1]), (names[0], names[1]))

        found = [{each[side] for each in matches} for side in (0, 1)]
        lone = [s.path for some, kept in zip(sets, found, strict=True) for i, s in enumerate(some) if i not in kept]
        if len(matches) < MIN_PAIRS:
            raise InputError(
                f"{new.origin}: only {len(matches)} of its {len(sets[0])} photos show a spot that is also in "
                f"{old.origin}. It takes {MIN_PAIRS} pairs, and 50 is better. Frame both shots alike"
            )
        note(
            f"Matched {len(matches)} pairs." + (f" {len(lone)} photos have no partner, and are left out:" * bool(lone))
        )
        for path in lone:
            note(f"  {path}")
        rows = in_threads(lambda each: _aligned(each, shots[0][each.new], sets[1][each.old]), matches)
        new_shots, old_shots = map(np.stack, zip(*rows, strict=True))
        aligned = np.array([each.warp is not None for each in matches])
        return cls([sets[0][each.new] for each in matches], new_shots, old_shots, aligned, len(lone))

    def profile(
        self, model: Description, agreement: PairAgreement, camera: str | None, parts: int
    ) -> tuple[Profile, NDArray]:
        photos = list(in_threads(lambda pair: examine(pair[0].path, pair[1]), zip(self.samples, self.new, strict=True)))
        profile, values = make_profile(photos, model, camera, parts, old=DomainStatistics.of_photos(list(self.old)))
        warnings = list(profile.warnings)
        if self.unmatched:
            warnings.append(f"{self.unmatched} photos had no partner, and were left out.")
        if loose := int((~self.aligned).sum()):
            warnings.append(f"{loose} pairs could not be aligned, so their framing counts as the camera's doing.")
        return profile.changed(pairs=agreement, warnings=tuple(warnings)), values


def _distinct(data: Dataset) -> Sequence[Sample]:
    if len(data.samples) > MAX_PHOTOS:
        raise InputError(f"{data.origin}: has {len(data.samples)} photos; pairs take {MAX_PHOTOS} at most, and 50 do")
    return sorted({(sample.digest, sample.box): sample for sample in data.samples}.values(), key=lambda s: s.digest)


def _coloured_like(new: Pixels, old: Pixels) -> Pixels:
    """Roughly, so that a strong cast does not hide a photo's partner."""
    (mean, std), (wanted_mean, wanted_std) = (cv2.meanStdDev(p[:, ::8, ::8].reshape(-1, 1, 3)) for p in (new, old))
    gain = (wanted_std + 1) / (std + 1)
    affine = np.hstack([np.diagflat(gain), wanted_mean - gain * mean])
    return np.stack([cv2.transform(photo, affine) for photo in new])


def _aligned(found: Match, new: Pixels, old: Sample) -> tuple[Pixels, Pixels]:
    """Both in the new photo's frame. Beyond the old photo's edge, both show a mirror image of what they share."""
    size = len(new)
    if found.warp is None:
        return new, read_photo(old.path, size, old.box)
    fine = _FINER * size
    large = cv2.warpAffine(
        read_photo(old.path, fine, old.box), _at_size(found.warp, fine), (fine, fine),
        flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT,
    )  # fmt: skip
    warp = _at_size(found.warp, size)
    places = cv2.transform(
        np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2)), cv2.invertAffineTransform(warp)
    )
    mirrored = size - 0.5 - np.abs((places + 0.5) % (2 * size) - size)
    shared = cv2.remap(new, cv2.transform(mirrored, warp), None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return shared.astype(np.uint8), np.array(Image.fromarray(large).resize((size, size), Image.Resampling.BILINEAR))


def _at_size(warp: NDArray, size: int) -> NDArray:
    """OpenCV counts from the first pixel's centre, which is half a pixel inside the frame."""
    linear, scale = warp[:, :2], size / _MATCHING_SIZE
    return np.column_stack([linear, scale * warp[:, 2] + (scale - 1) / 2 * (1 - linear.sum(axis=1))])
