"""Choosing the decision threshold, and saying whether it is verified. No other module decides either.

A threshold is verified when enough real, unseen positives of the deployed domain stand behind it. Where any of that
is unknown, it is not, and it stores the reason.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data.diagnoses import MELANOMA
from ..data.domains import is_dermoscopic
from ..data.samples import DEFAULT_DOMAIN
from ..description import Description, Scores, Task, Threshold
from ..errors import InputError
from ..evaluation.bootstrap import interval, resamples
from ..evaluation.metrics import auroc_by_weights

DEFAULT_SENSITIVITY = 0.9  # for a model whose threshold was not chosen for one
AT_CHANCE = "the model is no better than chance"
ALL_POSITIVES = ""  # in place of a class's name


@dataclass(frozen=True)
class Evidence:
    """Labelled photos with the model's scores. The arrays have one entry for each photo."""

    name: str  # such as "clinical validation photos"
    scores: Scores
    classes: NDArray
    lesions: NDArray  # photos of one lesion or patient share a number
    domains: tuple[str, ...]
    unseen: bool  # it is known that none of them trained the model
    renamed: bool = False  # the user says that their domain is the deployed one, under another name


def lesions_needed(sensitivity: float) -> float:
    """How many positive lesions or patients it takes before any threshold can promise the sensitivity."""
    return math.ceil(sensitivity / (1 - sensitivity) - 1e-9) if sensitivity < 1 else math.inf


def choose_threshold(model: Description, evidence: Evidence, sensitivity: float) -> Threshold:
    """The highest threshold whose expected recall on new lesions is at least `sensitivity`.

    This is split conformal prediction: a new positive falls below the k-th lowest of n known ones with a chance of
    k / (n + 1). Photos of one lesion are not independent, so each lesion counts once, by its lowest score.
    The sensitivity is met for each positive class that has enough lesions, so that a common one cannot hide another.
    """
    task, scores = model.task, evidence.scores
    strata = _strata(task, evidence.classes, evidence.lesions)
    if not strata[ALL_POSITIVES]:
        raise InputError(f"the {evidence.name} hold no positive photo, so no threshold can be chosen on them")
    enough = [name for name, count in strata.items() if count >= lesions_needed(sensitivity)]
    lowest_flagged = min(
        _conformal_cut(_lowest_of_each_lesion(evidence, _among(task, evidence.classes, name)), sensitivity)
        for name in {ALL_POSITIVES, *enough}
    )
    reason = at_chance(task, evidence) or _unfit(model, evidence) or _too_few(strata, sensitivity)
    each = f", and for each of {', '.join(enough[1:])}" if len(task.positive) > 1 and enough[1:] else ""
    return Threshold(
        value=_just_below(lowest_flagged, scores),
        chosen=f"for a sensitivity of {sensitivity:g} on {len(scores)} {evidence.name}, "
        f"with {strata[ALL_POSITIVES]} positive lesions or patients{each}",
        verified=reason is None,
        reason=reason,
        sensitivity=sensitivity,
    )


def support(
    task: Task, classes: NDArray, lesions: NDArray, sensitivity: float | None, photos: str = "The validation photos"
) -> str:
    """What validation photos with these classes will be able to show, told before a run starts."""
    strata = _strata(task, classes, lesions)
    shown = {name: count for name, count in strata.items() if name == ALL_POSITIVES or len(task.positive) > 1}
    counts = ", ".join(f"{name or 'all positives'} {n / (n + 1):.2f} ({n})" for name, n in shown.items())
    sentence = f"{photos} can support a sensitivity of at most, with their lesions or patients: {counts}."
    if sensitivity and _too_few(strata, sensitivity):
        return f"{sentence} That is too few for {sensitivity:g}, so the threshold will NOT be VERIFIED."
    return sentence


def at_chance(task: Task, evidence: Evidence) -> str | None:
    """Any model reaches any sensitivity, by flagging nearly everything. That must not pass for a verified one."""
    area = auroc_by_weights(task.is_positive(evidence.classes), evidence.scores)
    bounds = interval(np.concatenate([area(weights) for weights in resamples(evidence.lesions, 400)]))
    if bounds is None or bounds[0] > 0.5:
        return None
    found = f"{area(np.ones(len(evidence.scores))):.2f} ({bounds[0]:.2f} to {bounds[1]:.2f})"
    return f"{AT_CHANCE}: its AUROC on the {evidence.name} is {found}"


def fixed_threshold(value: float, chosen: str, fault: str | None = None) -> Threshold:
    return Threshold(value=value, chosen=chosen, reason=fault or "it was not set on labelled photos")


def carried_over(threshold: Threshold) -> Threshold:
    """For a model whose weights have changed since the threshold was set."""
    prefix = "kept from the earlier model, where it was "
    chosen = threshold.chosen if threshold.chosen.startswith(prefix) else f"{prefix}set {threshold.chosen}"
    fault = threshold.reason if (threshold.reason or "").startswith(AT_CHANCE) else None
    return unverified(
        threshold.changed(chosen=chosen), fault or "it was measured on the earlier model, and not on this one"
    )


def keeping_recall(task: Task, evidence: Evidence, flagged_before: NDArray[np.bool_]) -> Threshold:
    """The highest that flags as many of each positive class as an earlier model did, on these same photos."""
    cuts = [1.0]
    for name in (ALL_POSITIVES, *task.positive):
        among = _among(task, evidence.classes, name)
        if found := flagged_before[among].sum():
            cuts.append(np.sort(evidence.scores[among])[-found])
    return Threshold(
        value=_just_below(min(cuts), evidence.scores),
        chosen=f"to flag as many positives as the earlier model did, among {len(evidence.scores)} {evidence.name}",
    )


def _just_below(score: float, scores: Scores) -> float:
    """Halfway down to the next score, so that rounding cannot move a known photo across the threshold."""
    return min(float(score + scores[scores < score].max(initial=0)) / 2, 1.0)


def unverified(threshold: Threshold, reason: str) -> Threshold:
    return threshold.changed(verified=False, reason=reason)


def _lowest_of_each_lesion(evidence: Evidence, among: NDArray[np.bool_]) -> Scores:
    """In ascending order."""
    order = np.argsort(evidence.scores[among])
    first = np.unique(evidence.lesions[among][order], return_index=True)[1]
    return evidence.scores[among][order][np.sort(first)]


def _conformal_cut(ranked: Scores, sensitivity: float) -> float:
    return ranked[max(1, math.floor((1 - sensitivity) * (len(ranked) + 1) + 1e-9)) - 1]


def _among(task: Task, classes: NDArray, stratum: str) -> NDArray[np.bool_]:
    return task.is_positive(classes) if stratum == ALL_POSITIVES else classes == task.classes.index(stratum)


def _strata(task: Task, classes: NDArray, lesions: NDArray) -> dict[str, int]:
    """The number of lesions or patients among all positives, and in each positive class."""
    return {name: len(np.unique(lesions[_among(task, classes, name)])) for name in (ALL_POSITIVES, *task.positive)}


def _too_few(strata: dict[str, int], sensitivity: float) -> str | None:
    """A rare class may go unchecked, but not melanoma, which is the cancer that it is worst to miss."""
    for name in (ALL_POSITIVES, MELANOMA):
        if (count := strata.get(name, math.inf)) < lesions_needed(sensitivity):
            kind = name or "positive"
            return f"{count} {kind} lesions or patients support a sensitivity of {count / (count + 1):.2f} at most"
    return None


def _unfit(model: Description, evidence: Evidence) -> str | None:
    """Why these photos cannot verify any threshold."""
    if len(evidence.domains) > 1:
        return f"it was set on {' and '.join(evidence.domains)} photos together, which may hide a miss on one of them"
    if not _is_deployed(model, evidence.domains[0], evidence.renamed):
        return f"it was set on {evidence.domains[0]} photos, but the model is for {model.deployed_on} ones"
    if not evidence.unseen:
        return "which photos trained the model is unknown, so those that set it may be among them"
    return None


def _is_deployed(model: Description, domain: str, renamed: bool) -> bool:
    if model.deployed_on is None or domain in (model.deployed_on, DEFAULT_DOMAIN):
        return True
    kind = model.made_for or model.deployed_on
    same_kind = kind == DEFAULT_DOMAIN or is_dermoscopic(kind) == is_dermoscopic(domain)
    return renamed and same_kind and domain not in model.domains
