"""A camera profile: statistics about a camera's photos. It holds no pixel, file name or location."""

import math
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from cofida_mobile.description import Description, ImageSize, Outputs
from cofida_mobile.evaluation.paired import DecisionChanges
from cofida_mobile.imaging.domains import AMOUNTS, DomainStatistics
from cofida_mobile.utils.files import read_text
from cofida_mobile.utils.records import Record, Stored

from .appearance import NEW_CAMERA, Appearance, Optics, Triple, distance
from .wording import amount, differences, listed

META_DOMAINS = 2
RESAMPLES = 200
# What other light on the same spot, or int8 rounding, may do by itself.
SAME_SCORE, SAME_DECISIONS = 0.015, 0.02
_ROWS = {
    "l_mean": "lightness (L*)", "a_mean": "redness (a*)", "b_mean": "yellowness (b*)", "l_std": "contrast in L*",
    "a_std": "contrast in a*", "b_std": "contrast in b*", "laplacian_variance": "fine detail (Laplacian variance)",
    "gradient_energy": "edges (gradient energy)", "gaussian_blur": "blur (px)", "motion_blur": "shake (px)",
    "defocus": "defocus (px)", "sharpening": "sharpening", "noise": "noise (of 255)",
}  # fmt: skip


class PairAgreement(Record):
    """How far a model's predictions for the new camera's photos lie from those for the old one's, of the same spots."""

    decisions: DecisionChanges
    score_gap: float  # the mean absolute difference in score

    @classmethod
    def of(cls, model: Description, old: Outputs, new: Outputs) -> Self:
        gaps = np.abs(model.task.scores(new.probabilities) - model.task.scores(old.probabilities))
        return cls(
            decisions=DecisionChanges.of(model.decisions(old), model.decisions(new)), score_gap=float(gaps.mean())
        )

    @property
    def worth_tuning(self) -> bool:
        return self.score_gap > SAME_SCORE or self.decisions.differing > SAME_DECISIONS * self.decisions.photos


class Profile(Stored):
    """How one camera's photos look, beside those that a model learnt from.

    Example:
        >>> profile = api.calibrate("new-phone/", "phone.json")
        >>> print(profile.conclusion(), profile.distance, profile.optics.kind)
    """

    format: int = 2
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
    model: str | None = None  # the identity of the model that it was measured for
    pairs: PairAgreement | None = None  # with these, `reference` is the old camera's photos of the same spots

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
            intervals={name: _interval([draw[name] for draw in draws]) for name in draws[0]},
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

        def shown(name: str, value: float) -> str:
            return amount(name, value) if name in AMOUNTS else f"{value:.2f}"

        return [
            (
                _ROWS[name],
                shown(name, before[name]),
                "{} ({} to {})".format(*(shown(name, value) for value in (after[name], *bounds))),
            )
            for name, bounds in self.intervals.items()
            if any(bounds) and name in _ROWS and (name not in AMOUNTS or name == self.optics.kind)
        ]

    def look(self) -> str:
        """How the photos differ from the reference, in a sentence."""
        other = "the old camera's" if self.pairs else f"the model's {self.reference_domain} photos"
        found = differences(self.reference, self.statistics, paired=self.pairs is not None)
        return f"Beside {other}, these photos are {listed(found) or 'alike in colour and sharpness'}."

    def conclusion(self) -> str:
        """What was found, and whether to tune."""
        if pairs := self.pairs:
            advice = "Tuning is worthwhile." if pairs.worth_tuning else "That is too little to need tuning."
            return (
                f"{self.look()} On the same spots, the new camera changes {pairs.decisions}, "
                f"and moves the score by {pairs.score_gap:.3f} on average. {advice}"
            )
        low, high = self.intervals["distance"]
        if low >= NEW_CAMERA:
            verdict = "This is another camera"
        elif high < NEW_CAMERA:
            verdict = "Other patients alone could explain that"
        else:
            verdict = "Whether that is the camera or the patients is undecided"
        found = f"{self.distance:.1f} ({low:.1f} to {high:.1f})"
        return f"{self.look()} {verdict}: the distance is {found}, and patients alone stay below {NEW_CAMERA:g}."


def _resampled_values(values: NDArray, reference: DomainStatistics) -> dict[str, float]:
    return _table_values(DomainStatistics.of(values), reference)


def _table_values(statistics: DomainStatistics, reference: DomainStatistics) -> dict[str, float]:
    values = {
        name.removeprefix("log_"): math.exp(value) if name.startswith("log_") else value
        for name, value in statistics.mean.items()
    }
    optics = Optics.between(reference, Appearance.of(statistics)).model_dump(exclude={"kind", "motion_degrees"})
    return values | optics | {"distance": distance(reference, statistics)}


def _interval(draws: list[float]) -> tuple[float, float]:
    low, high = np.percentile(draws, [2.5, 97.5]).round(4).tolist()
    return low, high
