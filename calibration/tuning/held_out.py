"""Labelled photos that tuning never learns from: they set the threshold and tell better from worse."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cofida_mobile.data.labels import class_indices
from cofida_mobile.data.samples import DEFAULT_DOMAIN
from cofida_mobile.decision.calibration import fit_calibration
from cofida_mobile.decision.threshold import Evidence, carried_over, choose_threshold, lesions_needed
from cofida_mobile.errors import InputError
from cofida_mobile.evaluation.bootstrap import resamples
from cofida_mobile.evaluation.metrics import Metrics, auroc_by_weights, measure
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.inference.batches import batched
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.recipe import Recipe
from cofida_mobile.training.photos import TrainingPhotos

from .camera_simulator import CameraSimulator

NEW_TOLERANCE, OLD_TOLERANCE = 0.005, 0.02  # of AUROC
PLAINLY_WORSE = 0.05  # refused however few photos show it
CONFIDENCE = 0.9


@dataclass(frozen=True)
class BeforeAfter:
    photos: str
    before: Metrics | None  # None: the old model had another task
    after: Metrics
    worse: bool


@dataclass(frozen=True)
class HeldOut:
    name: str
    photos: TrainingPhotos
    of_new_camera: bool  # really, or by imitation; only such photos may set the threshold
    simulated: bool = False
    view: Callable[[Pixels, int], Pixels] = lambda pixels, seed: pixels

    @property
    def indices(self) -> NDArray:
        photos = self.photos
        return np.flatnonzero(photos.val & np.array([bool(sample.label) for sample in photos.data.samples]))

    @property
    def positive(self) -> NDArray:
        return self.photos.positive[self.indices]

    @property
    def groups(self) -> NDArray:
        return self.photos.lesions[self.indices]

    @property
    def has_both_classes(self) -> bool:
        return 0 < self.positive.sum() < len(self.positive)

    @property
    def positive_lesions(self) -> int:
        return len(np.unique(self.groups[self.positive]))

    def evidence(self, student: Student, logits: Tensor, unseen: bool) -> Evidence:
        domains = tuple(self.photos.data.domains)
        return Evidence(
            name=self.name.removeprefix("the new camera's "),
            scores=student.description.task.scores(student.calibrated(logits).numpy()),
            classes=self.photos.classes[self.indices],
            lesions=self.groups,
            domains=domains if len(domains) > 1 else (DEFAULT_DOMAIN,),  # the new camera's, whatever the table calls it
            unseen=unseen,
            simulated=self.simulated,
        )

    def logits(self, student: Student) -> Tensor:
        batches = enumerate(batched(self.photos.cache.each(self.indices)))
        return run_network(student, (photo for seed, batch in batches for photo in self.view(batch, seed))).logits

    def compare(self, old: Student, new: Student, logits: Tensor) -> BeforeAfter:
        """`logits` are the new model's. A loss counts when it passes the tolerance and is hardly chance."""
        after, scores = self._measure(new, logits)
        if old.description.task.name != new.description.task.name:
            return BeforeAfter(self.name, None, after, worse=False)
        before, old_scores = self._measure(old, self.logits(old))
        was, now = (auroc_by_weights(self.positive, some) for some in (old_scores, scores))
        draws = np.concatenate([was(weights) - now(weights) for weights in resamples(self.groups)])
        sure = (draws > 0).sum() >= CONFIDENCE * max(1, np.isfinite(draws).sum())  # a draw may hold no positive
        lost = (before.auroc or 0) - (after.auroc or 0)
        tolerance = NEW_TOLERANCE if self.of_new_camera else OLD_TOLERANCE
        return BeforeAfter(self.name, before, after, lost > (tolerance if sure else PLAINLY_WORSE))

    def _measure(self, student: Student, logits: Tensor) -> tuple[Metrics, NDArray]:
        description, probabilities = student.description, student.calibrated(logits).numpy()
        classes = class_indices(
            self.photos.data.having(self.photos.data.samples[i] for i in self.indices), description.task
        )
        metrics = measure(description, probabilities, classes, self.groups)
        return metrics, description.task.scores(probabilities)


def held_out_sets(target: TrainingPhotos, simulator: CameraSimulator | None, changed: bool) -> list[HeldOut]:
    """Those that may set the threshold come first, the best first."""
    sets = [HeldOut("the new camera's held-out photos", target, of_new_camera=True)]
    if simulator and changed:
        sets.append(
            HeldOut(
                "source photos made to look like the new camera",
                simulator.photos,
                of_new_camera=True,
                simulated=True,
                view=simulator.as_the_new_cameras,
            )
        )
    if simulator:
        sets.append(HeldOut("the old domain", simulator.photos, of_new_camera=False, view=simulator.as_the_old_camera))
    return [photos for photos in sets if len(photos.indices)]


def with_threshold(
    student: Student, held_out: list[HeldOut], logits: list[Tensor], recipe: Recipe, old_one_serves: bool, unseen: bool
) -> Student:
    """`old_one_serves`: the task and the sensitivity are those that the present threshold was chosen for.

    With too few real positives for the sensitivity, we use the lower of their threshold and the one from simulated
    photos, or else the old one. Neither may overrule the few real positives.
    """
    known = student.description
    sensitivity = recipe.sensitivity or known.threshold.sensitivity or 0.9
    usable = [pair for pair in zip(held_out, logits, strict=True) if pair[0].has_both_classes and pair[0].of_new_camera]
    if not usable and not old_one_serves:
        raise InputError("a new task or sensitivity needs positive and negative photos among the held-out 15%")
    enough = [pair for pair in usable if pair[0].positive_lesions >= lesions_needed(sensitivity)]
    thresholds = [carried_over(known.threshold)] if old_one_serves and not enough else []
    if not thresholds:
        photos, found = usable[0]
        classes = torch.from_numpy(photos.photos.classes[photos.indices])
        if (classes >= 0).all():  # fitted to only some of the labels, it would take the others for rare
            student = student.changed(calibration=fit_calibration(found, classes))
    for photos, found in usable[:1] + enough[:1]:
        thresholds.append(choose_threshold(known, photos.evidence(student, found, unseen), sensitivity))
    return student.changed(threshold=min(thresholds, key=lambda chosen: chosen.value))
