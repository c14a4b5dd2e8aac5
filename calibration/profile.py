"""A camera profile: statistics about a camera's photos. It holds no pixel, file name or location."""

import math
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from cofida_mobile.description import ImageSize
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.utils.files import read_text
from cofida_mobile.utils.records import Stored

from .appearance import NEW_CAMERA, Appearance, Optics, Triple, distance

META_DOMAINS = 2
RESAMPLES = 200


class Profile(Stored):
    """How one camera's photos look, beside those that a model learnt from.

    Example:
        >>> profile = api.calibrate("new-phone/", "phone.json")
        >>> print(profile.is_new_camera, profile.distance, profile.optics.kind)
    """

    camera: str
    photos: PositiveInt
    size: ImageSize  # everything is measured at this input size
    lab_mean: Triple
    lab_std: Triple
    laplacian_variance: float  # the geometric mean over photos
    optics: Optics  # against `reference`
    distance: float  # from `reference`; below NEW_CAMERA, other patients could explain it
    intervals: dict[str, tuple[float, float]]  # 95%, by a bootstrap over photos
    warnings: tuple[str, ...] = ()
    meta_domains: tuple[Appearance, ...] = Field(min_length=1)  # random parts of the photos
    statistics: DomainStatistics
    reference_domain: str
    reference: DomainStatistics

    @model_validator(mode="after")
    def _can_estimate_a_blur(self) -> Self:
        if not self.reference.responses:
            raise ValueError("its reference has no responses")
        return self

    @classmethod
    def of(
        cls,
        camera: str,
        values: NDArray,
        size: int,
        domain: str,
        reference: DomainStatistics,
        parts: int = META_DOMAINS,
    ) -> Self:
        """`values` is photos × MEASURES."""
        random = np.random.default_rng(0)
        values = values[np.lexsort(values.T)]  # so that neither names nor order matter
        statistics = DomainStatistics.of(values)
        look = Appearance.of(statistics)
        draws = [_resampled_values(random.choice(values, len(values)), reference) for _ in range(RESAMPLES)]
        return cls(
            camera=camera,
            photos=len(values),
            size=size,
            lab_mean=look.lab_mean,
            lab_std=look.lab_std,
            laplacian_variance=math.exp(look.log_laplacian_variance),
            optics=Optics.between(reference, look),
            distance=distance(reference, statistics),
            intervals={name: tuple(np.percentile([d[name] for d in draws], [2.5, 97.5]).round(4)) for name in draws[0]},
            meta_domains=tuple(
                Appearance.of(DomainStatistics.of(part))
                for part in np.array_split(random.permutation(values), min(parts, len(values)))
            ),
            statistics=statistics,
            reference_domain=domain,
            reference=reference,
        )

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls.parse(read_text(Path(path)), Path(path))

    @property
    def is_new_camera(self) -> bool:
        return self.distance >= NEW_CAMERA

    def rows(self) -> list[tuple[str, str, str]]:
        """For a table: each statistic, its value in the reference, and its value here with an interval."""
        before, after = (_table_values(statistics, self.reference) for statistics in (self.reference, self.statistics))
        return [
            (name.replace("_", " "), f"{before[name]:.2f}", "{:.2f} ({:.2f} to {:.2f})".format(after[name], *bounds))
            for name, bounds in self.intervals.items()
            if any(bounds) and name != "distance"
        ]

    def conclusion(self) -> str:
        low, high = self.intervals["distance"]
        found = (
            f"Distance from the model's {self.reference_domain} photos: {self.distance:.1f} ({low:.1f} to {high:.1f})"
        )
        if not self.is_new_camera:
            return f"{found}. Below {NEW_CAMERA:g}, other patients alone could explain it."
        optics = "as sharp" if self.optics.kind == "none" else f"most like {self.optics.kind.replace('_', ' ')}"
        return f"{found}. This is another camera; its optics are {optics}."


def _resampled_values(values: NDArray, reference: DomainStatistics) -> dict[str, float]:
    return _table_values(DomainStatistics.of(values), reference)


def _table_values(statistics: DomainStatistics, reference: DomainStatistics) -> dict[str, float]:
    values = {
        name.removeprefix("log_"): math.exp(value) if name.startswith("log_") else value
        for name, value in statistics.mean.items()
    }
    optics = Optics.between(reference, Appearance.of(statistics)).model_dump(exclude={"kind", "motion_degrees"})
    return values | optics | {"distance": distance(reference, statistics)}
