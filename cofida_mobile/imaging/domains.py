"""How a set of photos looks, in statistics that hold no pixel."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from ..utils.records import Record
from ..utils.threads import in_threads
from .degradations import degrade
from .photos import Pixels
from .statistics import MEASURES, measure

Number = Annotated[float, Field(ge=-1e5, le=1e5)]  # far beyond any that is measured, and far from overflow
RESPONSE_PHOTOS = 48
AMOUNTS = {  # blur in pixels at the model's input size, noise in levels of 255
    "gaussian_blur": (0, 0.35, 0.45, 0.6, 0.8, 1.1, 1.6, 2.4),
    "motion_blur": (0, 0.7, 1.5, 2.5, 4, 6, 9, 13),
    "defocus": (0, 0.3, 0.6, 1, 1.5, 2.2, 3.2, 4.8),
    "sharpening": (0, 0.5, 1.5, 4),
    "noise": (0, 3, 7, 16),
}


class Response(Record):
    """What one kind of degradation does to a domain's photos: the change in each statistic, at each amount."""

    amounts: tuple[Number, ...] = Field(min_length=2)
    log_laplacian_variance: tuple[Number, ...]
    log_gradient_energy: tuple[Number, ...]
    anisotropy: tuple[Number, ...]

    @model_validator(mode="after")
    def _has_a_value_for_each_amount(self) -> Self:
        if len({len(column) for _, column in self}) > 1 or min(self.amounts) < 0:
            raise ValueError("its lists differ in length, or an amount is negative")
        return self


class DomainStatistics(Record):
    """`photo_stats.MEASURES` over a set of photos."""

    photos: PositiveInt
    mean: dict[str, Number]
    std: dict[str, Number]
    low: dict[str, Number]  # 1st percentile
    high: dict[str, Number]  # 99th percentile
    correlation: tuple[tuple[Number, ...], ...]
    responses: dict[str, Response] = {}  # with these, a blur can be estimated without the photos

    @model_validator(mode="after")
    def _has_every_measure(self) -> Self:
        if any(tuple(column) != MEASURES for column in (self.mean, self.std, self.low, self.high)):
            raise ValueError(f"the measures must be {', '.join(MEASURES)}")
        if [len(row) for row in self.correlation] != [len(MEASURES)] * len(MEASURES):
            raise ValueError("the correlations must be of each measure with each")
        if np.linalg.eigvalsh(self.correlation).min() < -0.01 or min(self.std.values()) < 0:
            raise ValueError("no photos have such deviations and correlations")
        if max(abs(value) for name, value in self.mean.items() if name.startswith("log_")) > 50:
            raise ValueError("no photos are so sharp or so flat")
        if self.responses and self.responses.keys() != AMOUNTS.keys():
            raise ValueError(f"the responses must be to {', '.join(AMOUNTS)}")
        return self

    @classmethod
    def of(cls, values: NDArray, examples: Sequence[Pixels] = ()) -> Self:
        """`values` is photos × MEASURES. The responses are measured on `examples`."""
        columns = (values.mean(axis=0), values.std(axis=0), *np.percentile(values, [1, 99], axis=0))
        mean, std, low, high = (dict(zip(MEASURES, _short(column), strict=True)) for column in columns)
        scaled = (values - columns[0]) / (columns[1] + 1e-9)
        return cls(
            photos=len(values),
            mean=mean,
            std=std,
            low=low,
            high=high,
            correlation=tuple(map(_short, scaled.T @ scaled / len(values))),
            responses=_responses(examples[:RESPONSE_PHOTOS]) if len(examples) else {},
        )

    @classmethod
    def of_photos(cls, photos: Sequence[Pixels]) -> Self:
        return cls.of(np.stack(list(in_threads(measure, photos))), photos)

    @property
    def anisotropy(self) -> float:
        """The mean square of the two gradient anisotropies. Motion raises it, whatever its direction."""
        return sum(self.mean[name] ** 2 + self.std[name] ** 2 for name in ("gradient_axial", "gradient_diagonal"))


def _responses(photos: Sequence[Pixels]) -> dict[str, Response]:
    def sharpness(job: tuple[str, float]) -> NDArray:
        random = np.random.default_rng(0)
        seen = DomainStatistics.of(np.stack([measure(degrade(photo, *job, random)) for photo in photos]))
        return np.array([seen.mean["log_laplacian_variance"], seen.mean["log_gradient_energy"], seen.anisotropy])

    responses = {}
    for kind, amounts in AMOUNTS.items():
        curves = np.stack(list(in_threads(sharpness, [(kind, amount) for amount in amounts])))
        laplacian, gradient, anisotropy = map(_short, (curves - curves[0]).T)
        responses[kind] = Response(
            amounts=amounts, log_laplacian_variance=laplacian, log_gradient_energy=gradient, anisotropy=anisotropy
        )
    return responses


def _short(values: NDArray) -> tuple[float, ...]:
    return tuple(values.round(4).tolist())
