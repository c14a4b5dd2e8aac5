"""Accuracy metrics, as fractions. A metric that the photos cannot give is None, never NaN."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..description import Description, Estimate, Probabilities, Scores, Validation
from .bootstrap import Interval, interval, resamples

Flags = NDArray[np.bool_]
TOO_FEW = 5  # photos. Below it a metric is stored, and not shown
BINS = 10  # of equal width, for calibration
TITLES = {
    "auroc": "AUROC", "recall": "recall", "specificity": "specificity", "precision": "precision", "f1": "F1",
    "ece": "ECE", "accuracy": "accuracy", "macro_f1": "macro F1", "retakes": "retakes",
}  # fmt: skip


@dataclass(frozen=True)
class Metrics:
    """A model's accuracy on some photos. A photo that needs a retake counts by its score, like any other.

    Attributes:
        n, positives: The number of photos, and of positive ones.
        auroc, recall, specificity, precision, f1: Of positive against negative.
        ece: The expected calibration error of the score.
        accuracy, macro_f1: Over all classes.
        retakes: The share of photos that need a retake. None for a model without that check.
        intervals: By metric, a 95% interval from a bootstrap over lesions or patients.

    Example:
        >>> clinical = api.evaluate("milk10k", split="test").domains["clinical"]
        >>> print(clinical.recall, clinical.intervals["recall"])
    """

    n: int
    positives: int
    auroc: float | None
    recall: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    ece: float | None
    accuracy: float | None
    macro_f1: float | None
    retakes: float | None
    intervals: dict[str, Interval]

    def shown(self, name: str) -> str:
        if (value := getattr(self, name)) is None:
            return "-"
        negatives = self.n - self.positives
        counts = {
            "auroc": min(self.positives, negatives),
            "recall": self.positives,
            "f1": self.positives,
            "specificity": negatives,
        }
        if counts.get(name, self.n) < TOO_FEW:
            return "too few"
        bounds = self.intervals.get(name)
        return f"{value:.3f}" + (" ({:.3f}–{:.3f})".format(*bounds) if bounds else "")


def auroc(positive: Flags, scores: Scores, weights: NDArray | None = None) -> float | None:
    """The chance that a positive photo scores above a negative one; a tie counts half."""
    return _number(auroc_by_weights(positive, scores)(np.ones(len(scores)) if weights is None else weights))


def auroc_by_weights(positive: Flags, scores: Scores) -> Callable[[NDArray], NDArray]:
    """Sorts once, and then gives the AUROC under each row of weights, or NaN."""
    ups, downs = np.flatnonzero(positive), np.flatnonzero(~positive)
    downs = downs[np.argsort(scores[downs])]
    below, up_to = (np.searchsorted(scores[downs], scores[ups], side) for side in ("left", "right"))

    def metric(weights: NDArray) -> NDArray:
        passed = np.insert(weights[..., downs].cumsum(axis=-1), 0, 0, axis=-1)
        wins = (weights[..., ups] * (passed[..., below] + passed[..., up_to])).sum(axis=-1) / 2
        return _ratio(wins, weights[..., ups].sum(axis=-1) * passed[..., -1])

    return metric


def decide(description: Description, probabilities: Probabilities) -> NDArray[np.intp]:
    """The threshold picks the side, positive or not; the likeliest class on that side is the prediction."""
    task = description.task
    flagged = description.flags(probabilities)
    on_side = np.isin(np.arange(len(task.classes)), task.positive_indices) == flagged[:, None]
    return np.where(on_side, probabilities, -1).argmax(axis=1)


def calibration_bins(scores: Scores) -> NDArray[np.intp]:
    return np.minimum(scores * BINS, BINS - 1).astype(np.intp)


def metrics_by_weights(
    description: Description, probabilities: Probabilities, classes: NDArray, retakes: Flags | None = None
) -> Callable[[NDArray], dict[str, NDArray]]:
    """Gives each of TITLES under each row of weights, or NaN."""
    task = description.task
    predictions, scores = decide(description, probabilities), task.scores(probabilities)
    positive, flagged = task.is_positive(classes), np.isin(predictions, task.positive_indices)
    area = auroc_by_weights(positive, scores)
    outcomes = np.eye(4)[2 * positive + flagged]
    gaps = np.eye(BINS)[calibration_bins(scores)] * (positive - scores)[:, None]
    # A diagnosis that the model has no class for counts as a negative above, and not at all here.
    truths, said = (
        np.eye(len(task.classes))[which.clip(0)] * (classes >= 0)[:, None] for which in (classes, predictions)
    )
    agreed, either = truths * said, truths + said
    asked = np.full(len(classes), np.nan) if retakes is None else retakes.astype(float)

    def metrics(weights: NDArray) -> dict[str, NDArray]:
        cleared, false_flags, missed, found = (weights @ outcomes).T
        right, counted = weights @ agreed, weights @ either
        return {
            "auroc": area(weights),
            "recall": _ratio(found, found + missed),
            "specificity": _ratio(cleared, cleared + false_flags),
            "precision": _ratio(found, found + false_flags),
            "f1": _ratio(2 * found, 2 * found + false_flags + missed),
            "ece": _ratio(np.abs(weights @ gaps).sum(axis=1), weights.sum(axis=1)),
            "accuracy": _ratio(2 * right.sum(axis=1), counted.sum(axis=1)),
            "macro_f1": _ratio(np.nansum(_ratio(2 * right, counted), axis=1), (counted > 0).sum(axis=1)),
            "retakes": _ratio(weights @ asked, weights.sum(axis=1)),
        }

    return metrics


def measure(
    description: Description,
    probabilities: Probabilities,
    classes: NDArray,
    groups: NDArray,
    retakes: Flags | None = None,
) -> Metrics:
    """`classes` holds each photo's true class, and `groups` a number for its lesion or patient."""
    metrics = metrics_by_weights(description, probabilities, classes, retakes)
    positive, flagged = description.task.is_positive(classes), description.flags(probabilities)
    exact = {name: _number(values[0]) for name, values in metrics(np.ones((1, len(classes)))).items()}
    blocks = list(map(metrics, resamples(groups)))
    bounds = {name: interval(np.concatenate([block[name] for block in blocks])) for name in exact}
    # When every photo of a small group is right, so is every resample, and its interval would claim certainty.
    shares = {"recall": positive, "specificity": ~positive, "precision": flagged, "retakes": np.ones_like(flagged)}
    for name, among in shares.items():
        if exact[name] in (0, 1):
            bounds[name] = _exact_bound(bool(exact[name]), groups[among])
    intervals = {name: pair for name, pair in bounds.items() if pair and pair[0] < pair[1]}
    return Metrics(n=len(classes), positives=int(positive.sum()), **exact, intervals=intervals)


def share_of(hits: Flags, groups: NDArray) -> Estimate:
    draws = np.concatenate([weights @ hits / weights.sum(axis=1) for weights in resamples(groups)])
    bounds = interval(draws) if 0 < hits.sum() < len(hits) else None
    return Estimate(n=len(hits), value=hits.mean(), interval=bounds or _exact_bound(hits.all(), groups))


def estimate_of(metric: Callable[[NDArray], NDArray], groups: NDArray) -> Estimate | None:
    """`metric` takes rows of weights. None if these photos cannot give it."""
    if (value := _number(metric(np.ones((1, len(groups))))[0])) is None:
        return None
    bounds = interval(np.concatenate([metric(weights) for weights in resamples(groups)]))
    return Estimate(n=len(groups), value=value, interval=bounds if bounds and bounds[0] < bounds[1] else None)


def predictive_values(positive: Flags, flagged: Flags, groups: NDArray, prevalence: float) -> dict[str, Estimate]:
    """By Bayes' rule: where this share of lesions is positive, how many flags, and how many others, are right."""
    if positive.all() or not positive.any():
        return {}

    def right(side: bool, recall: float, specificity: float) -> float:
        true, false = (recall, 1 - specificity) if side else (specificity, 1 - recall)
        share = prevalence if side else 1 - prevalence
        return share * true / max(share * true + (1 - share) * false, 1e-12)

    found = share_of(flagged[positive], groups[positive]), share_of(~flagged[~positive], groups[~positive])
    # From the ends of both intervals, since resampling claims certainty where no positive was missed.
    low, high = zip(*(each.interval or (0, 1) for each in found), strict=True)
    return {
        name: Estimate(
            n=len(groups),
            value=right(side, *(each.value for each in found)),
            interval=(right(side, *low), right(side, *high)),
        )
        for name, side in (("positive", True), ("negative", False))
    }


def validation_of(
    description: Description, probabilities: Probabilities, classes: NDArray, groups: NDArray
) -> Validation:
    """What a model stores of its own accuracy, for its model card."""
    found, flagged = measure(description, probabilities, classes, groups), description.flags(probabilities)
    counts = {
        "auroc": found.n,
        "recall": found.positives,
        "specificity": found.n - found.positives,
        "macro_f1": found.n,
    }
    return Validation(
        metrics={
            name: Estimate(n=count, value=value, interval=found.intervals.get(name))
            for name, count in counts.items()
            if (value := getattr(found, name)) is not None
        },
        flagged={
            name: share_of(flagged[rows], groups[rows])
            for index, name in enumerate(description.task.classes)
            if (rows := classes == index).any()
        },
    )


def _exact_bound(all_hits: bool | np.bool_, groups: NDArray) -> Interval:
    """Clopper and Pearson's interval for a share of 1 or 0."""
    reach = 0.025 ** (1 / len(np.unique(groups)))
    return (reach, 1.0) if all_hits else (0.0, 1 - reach)


def _ratio(part: NDArray, whole: NDArray) -> NDArray:
    return part / np.where(whole > 0, whole, np.nan)


def _number(value: NDArray) -> float | None:
    return None if np.isnan(value) else float(value)
