"""Writing a profile and its report."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cofida_mobile.data import Dataset
from cofida_mobile.data.cache import decoded
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.utils.files import write_atomically
from cofida_mobile.utils.results import ResultFile

from .appearance import Appearance
from .profile import Profile
from .report import render

EXAMPLES = 6
SOURCE_PHOTOS = 200


def save(
    profile: Profile, values: NDArray, source: Dataset | None, next_command: str, out: Path, report: ResultFile
) -> None:
    """`values` are the measures of the profile's photos."""
    report.write(render(profile, values, _examples(source, profile) if source else [], next_command))
    write_atomically(out, profile.model_dump_json(indent=1) + "\n")


def _examples(source: Dataset, profile: Profile) -> list[tuple[Pixels, Pixels]]:
    from .transforms import apply_to_all, imitation  # Albumentations imports PyTorch

    samples = [sample for sample in source.samples if sample.domain == profile.reference_domain] or source.samples
    chosen = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[:SOURCE_PHOTOS]]
    photos = list(decoded(chosen, profile.size))
    transfer = imitation(DomainStatistics.of_photos(photos), Appearance.of(profile.statistics), profile.size)
    return list(zip(photos, apply_to_all(transfer, photos[:EXAMPLES], seed=0), strict=False))
