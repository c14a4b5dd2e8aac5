"""The limits that an exported file must keep. Every runtime is judged by this one gate."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from cofida_mobile.choices import Precision
from cofida_mobile.description import RETAKE, Description, Outputs, Probabilities, Scores
from cofida_mobile.utils.records import Record

MIN_IMAGES = 200
MIN_EACH_SIDE = 30
MAX_MEAN_ERROR, MIN_SAME_DECISION, MIN_FLAGS_KEPT = 0.015, 0.98, 0.97
CLEAR_MARGIN = 0.10  # a flag this far above the threshold may never be lost
MAX_RETAKE_ERROR = 0.05
CLEAR_RETAKE = 0.5  # how far a reason's probability lies above that of no retake
TIE = 0.002  # so near the threshold, fp16 may sum a score to either side of it
GROSS_ERROR = 3 * MAX_MEAN_ERROR  # no draw of images explains this
DECISION_CHECK = "decisions against its own score or retake"

Verdict = Literal["pass", "fail", "inconclusive"]


def compared(
    description: Description, reference: Probabilities, exported: Probabilities
) -> tuple[Scores, Scores, NDArray]:
    """For each image: the reference's score, the file's or NaN, and the error."""
    broken = ~np.isfinite(exported).all(axis=1)
    wanted, got = description.task.scores(reference), np.where(broken, np.nan, description.task.scores(exported))
    return (
        wanted,
        got,
        np.where(broken, 1.0, np.maximum(np.abs(reference - exported).max(axis=1), np.abs(wanted - got))),
    )


class Agreement(Record):
    """An image's error is its largest in any class's probability, or in the positive classes' sum."""

    images: int
    mean_error: float
    p99_error: float
    max_error: float
    same_decision: float
    flags: int  # the reference's
    flags_lost: int
    clear_flags_lost: int
    flags_gained: int
    not_numbers: int  # predictions that hold NaN or infinity

    @classmethod
    def of(cls, description: Description, reference: Probabilities, exported: Probabilities) -> Self:
        return cls.of_scores(*compared(description, reference, exported), description.threshold.value)

    @classmethod
    def of_scores(cls, wanted: Scores, got: Scores, errors: NDArray, threshold: float) -> Self:
        broken, flagged = np.isnan(got), wanted >= threshold
        changed = broken | (flagged != (got >= threshold))
        return cls(
            images=len(errors),
            mean_error=errors.mean(),
            p99_error=np.percentile(errors, 99),
            max_error=errors.max(),
            same_decision=(~changed).mean(),
            flags=int(flagged.sum()),
            flags_lost=int((changed & flagged).sum()),
            clear_flags_lost=int((changed & (wanted > threshold + CLEAR_MARGIN)).sum()),
            flags_gained=int((changed & ~flagged).sum()),
            not_numbers=int(broken.sum()),
        )

    @property
    def flags_kept(self) -> float:
        return (self.flags - self.flags_lost) / self.flags if self.flags else 1.0

    @property
    def enough(self) -> bool:
        return self.images >= MIN_IMAGES and min(self.flags, self.images - self.flags) >= MIN_EACH_SIDE


class Check(Record):
    name: str
    value: float
    limit: str
    passed: bool


def checks(agreement: Agreement, precision: Precision) -> list[Check]:
    numbers = _at_most("predictions that are not numbers", agreement.not_numbers, 0)
    if precision in ("fp16", "fp32"):
        return [_at_most("largest error", agreement.max_error, 0.02 if precision == "fp16" else 0.0001), numbers]
    return [
        _at_most("mean error", agreement.mean_error, MAX_MEAN_ERROR),
        _at_most("99th percentile of error", agreement.p99_error, 0.10),
        _at_least("same decision", agreement.same_decision, MIN_SAME_DECISION),
        _at_least("flags kept", agreement.flags_kept, MIN_FLAGS_KEPT),
        _at_most("clear flags lost", agreement.clear_flags_lost, 0),
        numbers,
    ]


def retake_findings(reference: NDArray, exported: NDArray) -> NDArray:
    """For each image: the error in `retake`, whether one is clearly due, whether it is asked for, and whether NaN.

    That output's first column means no retake.
    """
    if not reference.shape[1]:
        return np.zeros((len(reference), 4))
    found = np.nan_to_num(exported, nan=0, posinf=0, neginf=0) if exported.shape == reference.shape else 0 * reference
    clear = reference[:, 1:].max(axis=1) - reference[:, 0] > CLEAR_RETAKE
    return np.column_stack(
        [np.abs(reference - found).max(axis=1), clear, found.argmax(axis=1) > 0, (~np.isfinite(exported)).any(axis=1)]
    )


def retake_checks(findings: NDArray, precision: Precision) -> list[Check]:
    errors, clear, asks, not_numbers = findings.T
    limit = {"fp32": 0.0001, "fp16": 0.01}.get(precision, MAX_RETAKE_ERROR)
    return [
        _at_most("mean error in retake", errors.mean(), limit),
        _at_least("clear retakes kept", asks[clear > 0].mean() if clear.any() else 1, MIN_FLAGS_KEPT),
        _at_most("retakes that are not numbers", not_numbers.sum(), 0),
    ]


def misdecided(description: Description, grounds: Outputs, decided: NDArray) -> NDArray:
    """`decided` is each image's place in DECISIONS, or -1. It must follow from the file's own other outputs."""
    due = description.decisions(grounds)
    tied = np.abs(description.task.scores(grounds.probabilities) - description.threshold.value) < TIE
    excused = tied & (due != RETAKE) & (decided != RETAKE)
    if grounds.retake.shape[1]:
        excused |= np.abs(grounds.retake[:, 0] - grounds.retake[:, 1:].max(axis=1)) < TIE
    return (decided != due) & ~excused | (decided < 0)


def decision_check(wrong: NDArray) -> Check:
    return _at_most(DECISION_CHECK, wrong.sum(), 0)


def headroom_check(headroom: float) -> Check:
    return _at_least("room below fp16's limit", headroom, 1)


def gross_check(agreement: Agreement) -> Check:
    """Evidence from earlier runs must not cover for a runtime that has broken since."""
    return _at_most("mean error in this run alone", agreement.mean_error, GROSS_ERROR)


def _at_most(name: str, value: float, limit: float) -> Check:
    return Check(name=name, value=value, limit=f"≤ {limit:g}", passed=value <= limit)


def _at_least(name: str, value: float, limit: float) -> Check:
    return Check(name=name, value=value, limit=f"≥ {limit:g}", passed=value >= limit)


def verdict(agreement: Agreement, results: list[Check]) -> Verdict:
    if not all(check.passed for check in results):
        return "fail"
    return "pass" if agreement.enough else "inconclusive"


def missed(results: list[Check]) -> str:
    return "; ".join(
        f"{c.name} is {c.value:.4g}, needs {c.limit}" if c.limit else c.name for c in results if not c.passed
    )
