"""How one set of photos differs from another, and the colour and optics that would explain it."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat

from cofida_mobile.imaging.domains import DomainStatistics, Number, Response
from cofida_mobile.imaging.statistics import MEASURES
from cofida_mobile.utils.records import Record

Triple = tuple[Number, Number, Number]

# Sets of one camera's photos with no melanoma, only melanoma, or one skin tone lie within about 1.6 of their
# domain. This only words the report: `tune` weighs the evidence by itself.
NEW_CAMERA = 2.0
_SKIN_TONE_SPREAD = 1.5  # how far a group's mean lightness can lie from everyone's, in deviations between photos
COMPARED = MEASURES[:8]  # gradient direction says more about the frame's shape than about the camera


class Appearance(Record):
    """Means over photos. `lab_std` is the deviation within a photo."""

    lab_mean: Triple
    lab_std: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    log_laplacian_variance: Number
    log_gradient_energy: Number
    gradient_axial: Number
    gradient_diagonal: Number
    anisotropy: NonNegativeFloat

    @classmethod
    def of(cls, statistics: DomainStatistics) -> Self:
        mean = statistics.mean
        return cls(
            lab_mean=(mean["l_mean"], mean["a_mean"], mean["b_mean"]),
            lab_std=(mean["l_std"], mean["a_std"], mean["b_std"]),
            anisotropy=statistics.anisotropy,
            **{name: mean[name] for name in MEASURES[6:]},
        )

    def contrast_over(self, other: Appearance) -> np.ndarray:
        """The ratio of the deviations in L, a and b."""
        return (np.add(self.lab_std, 0.05) / np.add(other.lab_std, 0.05)).clip(0.2, 5)


class Optics(Record):
    """How much of each degradation, taken alone, would make the source as sharp as the target.

    Blurs are in pixels at the profile's size. A sharper target gets no blur, but sharpening or noise.
    """

    kind: Literal["none", "gaussian_blur", "motion_blur", "defocus", "sharpening", "noise"]  # the likeliest
    gaussian_blur: NonNegativeFloat = 0  # sigma
    motion_blur: NonNegativeFloat = 0  # length
    motion_degrees: float | None = None  # None: it varies from photo to photo
    defocus: NonNegativeFloat = 0  # radius
    sharpening: NonNegativeFloat = 0
    noise: NonNegativeFloat = 0

    @classmethod
    def between(cls, source: DomainStatistics, target: Appearance) -> Self:
        known, curves = Appearance.of(source), source.responses
        # Contrast alone scales both measures, and the colour transfer already accounts for it.
        contrast = 2 * math.log(target.contrast_over(known)[0])
        sharper = target.log_laplacian_variance - known.log_laplacian_variance - contrast
        steeper = target.log_gradient_energy - known.log_gradient_energy - contrast
        if abs(sharper) < 0.1:
            return cls(kind="none")
        kinds = ("sharpening", "noise") if sharper > 0 else ("gaussian_blur", "motion_blur", "defocus")
        amounts = {kind: _amount(curves[kind], sharper) for kind in kinds}

        def expected(kind: str, statistic: str) -> float:
            return float(np.interp(amounts[kind], curves[kind].amounts, getattr(curves[kind], statistic)))

        def by_gradients(*kinds: str) -> str:
            """At one Laplacian variance, each kind leaves another gradient energy."""
            return min(kinds, key=lambda kind: abs(expected(kind, "log_gradient_energy") - steeper))

        if sharper > 0:
            return cls.model_validate({"kind": by_gradients(*kinds), **amounts})
        # Motion flattens the gradients along its direction only; the other two, in every direction.
        directed = target.anisotropy - known.anisotropy
        evenly, moved = expected("defocus", "anisotropy"), expected("motion_blur", "anisotropy")
        if directed > max((evenly + moved) / 2, evenly + 0.02):
            axial, diagonal = (
                target.gradient_axial - known.gradient_axial,
                target.gradient_diagonal - known.gradient_diagonal,
            )
            steady = axial**2 + diagonal**2 > directed / 3
            degrees = math.degrees(math.atan2(-diagonal, -axial) / 2) % 180 if steady else None
            return cls.model_validate({"kind": "motion_blur", "motion_degrees": degrees, **amounts})
        return cls.model_validate({"kind": by_gradients("gaussian_blur", "defocus"), **amounts})


def whitened(source: DomainStatistics, differences: np.ndarray) -> np.ndarray:
    """Differences in MEASURES, in units of the spread between the source's photos, correlations taken out.

    Lightness is given extra room, because a group of darker or lighter patients moves mostly that.
    """
    count = len(COMPARED)
    spread = np.array(source.correlation)[:count, :count] + 0.02 * np.eye(count)
    spread[0, 0] += _SKIN_TONE_SPREAD**2
    scaled = differences[..., :count] / [source.std[name] + 1e-3 for name in COMPARED]
    return np.linalg.solve(np.linalg.cholesky(spread), scaled.T).T


def distance(source: DomainStatistics, target: DomainStatistics) -> float:
    """Mahalanobis distance between the two means, less what so few photos would show by chance."""
    difference = np.array([target.mean[name] - source.mean[name] for name in MEASURES])
    squared = np.square(whitened(source, difference)).sum()
    return math.sqrt(max(0, squared - len(COMPARED) * (1 / target.photos + 1 / source.photos)))


def _amount(curve: Response, change: float) -> float:
    return round(
        float(np.interp(abs(change), np.maximum.accumulate(np.abs(curve.log_laplacian_variance)), curve.amounts)), 3
    )
