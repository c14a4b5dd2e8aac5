"""`calibrate`: measure a folder of photos, set the odd ones aside, and make a profile of the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from cofida_mobile.data import Sample
from cofida_mobile.data.cache import each_photo
from cofida_mobile.description import Description
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.photos import Origin, Pixels, read_origin, read_photo
from cofida_mobile.imaging.statistics import measure
from cofida_mobile.utils.progress import note

from .appearance import whitened
from .profile import Profile

FEW_PHOTOS = 30
_THREADS = 6  # each may hold a decoded HEIC of 100 MB
_USUAL_SHARE = 0.3  # when this many photos are dark or blown out, it is the camera and no accident
_APART = 4.0  # two clusters of photos this far apart, in `whitened` units, come from two cameras


@dataclass(frozen=True)
class Surveyed:
    path: Path
    values: NDArray  # MEASURES
    origin: Origin
    oddity: str | None


def examine(path: Path, pixels: Pixels) -> Surveyed:
    values, origin = measure(pixels), read_origin(path)
    return Surveyed(path, values, origin, _oddity(pixels, values[0], origin))


def survey(samples: Sequence[Sample], size: int) -> list[Surveyed]:
    def look(sample: Sample) -> Surveyed:
        return examine(sample.path, read_photo(sample.path, size, sample.box))

    return list(each_photo(look, samples, "Measuring photos", _THREADS))


def outliers(photos: list[Surveyed]) -> dict[str, int]:
    """The oddities for which a photo is left out, with their counts."""
    odd = Counter(photo.oddity for photo in photos if photo.oddity)
    return {kind: n for kind, n in odd.items() if kind == "screenshot" or n <= _USUAL_SHARE * len(photos)}


def make_profile(
    photos: list[Surveyed],
    description: Description,
    camera: str | None,
    parts: int,
    old: DomainStatistics | None = None,
) -> tuple[Profile, NDArray]:
    """The profile, and the measures of the photos in it. Names of files and cameras go to stderr only.

    `old` is the old camera's photos of the same spots, which are then the reference in place of the model's.
    """
    domain, reference = ("old camera", old) if old else deployed_statistics(description)
    odd = {} if old else outliers(photos)
    kept = [photo for photo in photos if photo.oddity not in odd]
    if not kept:
        raise InputError(f"all {len(photos)} photos look like screenshots; use the camera's own files")
    values = np.stack([photo.values for photo in kept])

    warnings = []
    if odd:
        warnings.append(f"Outliers were left out: {', '.join(f'{count} {kind}' for kind, count in odd.items())}.")
    if len(kept) < FEW_PHOTOS and not old:
        warnings.append(f"Only {len(kept)} photos: under {FEW_PHOTOS}, the patients count as much as the camera.")
    models = Counter(photo.origin.camera for photo in kept if photo.origin.camera)
    if len(models) > 1:
        warnings.append(f"The photos mix {len(models)} cameras. Make a profile for each.")
    elif _two_clusters(whitened(reference, values - values.mean(axis=0))):
        warnings.append("The photos fall into two groups that look like two cameras. Make a profile for each.")
    for warning in warnings:
        note(f"Warning: {warning}")
    for name, count in models.most_common() if len(models) > 1 else ():
        note(f"  {name}: {count} photos")
    for photo in photos:
        if photo.oddity in odd:
            note(f"  {photo.oddity}: {photo.path}")

    camera = camera or (next(iter(models)) if len(models) == 1 else "new camera")
    profile = Profile.of(camera, values, description.preprocessing.size, domain, reference, parts)
    return profile.changed(warnings=tuple(warnings)), values


def deployed_statistics(description: Description) -> tuple[str, DomainStatistics]:
    """Of the domain that the model is deployed on; where it names none, of its largest."""
    domains = {name: statistics for name, statistics in description.domains.items() if statistics.responses}
    if not domains:
        raise InputError("the model stores no statistics of its photos, so no camera can be compared with it")
    name = (
        description.deployed_on if description.deployed_on in domains else max(domains, key=lambda n: domains[n].photos)
    )
    assert name is not None
    return name, domains[name]


def _oddity(pixels: Pixels, lightness: float, origin: Origin) -> str | None:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    if origin.screenshot:
        return "screenshot"
    # No sensor gives areas of exactly one value beside hard edges; a screen does.
    spread = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    if not origin.camera and np.mean(spread == 0) > 0.4 and np.mean(spread > 80) > 0.01:
        return "screenshot"
    if lightness < 15:
        return "dark"
    return "blown out" if np.mean(grey >= 248) > 0.3 else None


def _two_clusters(points: NDArray) -> bool:
    """Whether some cut across the main axis leaves two tight groups, far apart, of a fifth or more each."""
    if len(points) < 10:
        return False
    along = np.sort(points @ np.linalg.svd(points, full_matrices=False)[2][0])
    cuts = np.unique(np.linspace(0.2 * len(along), 0.8 * len(along), 30).round().astype(int))
    gaps = [(along[cut:].mean() - along[:cut].mean(), np.hypot(along[cut:].std(), along[:cut].std())) for cut in cuts]
    return any(gap > max(_APART, 3 * spread) for gap, spread in gaps)
