"""Tuning on labels. By cross-validation, every label serves the fit, the choice of method and the verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cofida_mobile.description import UNLABELLED
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.recipe import Tuning
from cofida_mobile.training.photos import TrainingPhotos

from .head import RIDGES, Anchor, change_head
from .label_loss import LabelLoss

FOLDS = 5
HEAD, CORRECTED_HEAD, GUIDED = "the head alone", "a camera correction and the head", "guided-tuning"

# A student, the photos to learn from, and a name for the run's state → the tuned student.
Guide = Callable[[Student, NDArray[np.bool_], str], Student]


@dataclass(frozen=True)
class Candidate:
    method: str
    logits: Tensor  # calibrated; each photo's from a fit that left out its patient
    losses: NDArray  # of each photo, or NaN where the method was given up before its fold
    fit: Callable[[NDArray[np.bool_]], Student]  # on some of the labelled photos


class CrossValidation:
    def __init__(self, photos: TrainingPhotos, student: Student, settings: Tuning) -> None:
        self.photos, self.settings = photos, settings
        self.indices = np.flatnonzero(photos.train & (photos.classes != UNLABELLED))
        self.classes, self.patients = photos.classes[self.indices], photos.lesions[self.indices]
        self.folds = folds_by_patient(self.classes, self.patients)
        self._loss = LabelLoss(student.description.task, self.classes, settings.class_balance)

    def head(self, method: str, student: Student, anchor: Anchor | None) -> Candidate:
        """With the ridge that does best."""
        features = run_network(student.features, self.photos.cache.each(self.indices)).clone()

        def fit(ridge: float, rows: NDArray[np.bool_]) -> Student:
            return change_head(
                student, features[torch.tensor(rows)], self.classes[rows], ridge, self.settings.class_balance, anchor
            )

        def logits(fitted: Student, rows: NDArray[np.bool_]) -> Tensor:
            return fitted.head(features[torch.tensor(rows)]).logits

        tried = [self._validated(method, partial(fit, ridge), logits) for ridge in RIDGES]
        return min(tried, key=lambda candidate: candidate.losses.sum())

    def guided(self, start: Candidate, guide: Guide, racing: bool) -> Candidate:
        """From `start`'s head. When `racing`, it is given up after the first fold at which it is not ahead of that."""

        def fit(rows: NDArray[np.bool_]) -> Student:
            among = self.photos.train & ~np.isin(self.photos.lesions, self.patients[~rows])
            return guide(start.fit(rows), among, f"tuning {self.folds[~rows].max(initial=-1) + 1}")

        def logits(fitted: Student, rows: NDArray[np.bool_]) -> Tensor:
            return self.photos.outputs(fitted, self.indices[rows]).logits

        return self._validated(GUIDED, fit, logits, start if racing else None)

    def better(self, simple: Candidate, other: Candidate) -> Candidate:
        """The other must win by a standard error, since it costs more and changes more."""
        gains = np.bincount(self.patients, simple.losses - other.losses)[np.unique(self.patients)]
        return other if gains.mean() > gains.std() / len(gains) ** 0.5 else simple

    def _validated(
        self,
        method: str,
        fit: Callable[[NDArray[np.bool_]], Student],
        logits_of: Callable[[Student, NDArray[np.bool_]], Tensor],
        rival: Candidate | None = None,
    ) -> Candidate:
        logits, losses = torch.zeros(len(self.indices), len(self._loss.unshown)), np.full(len(self.indices), np.nan)
        for fold in np.unique(self.folds):
            fitted = fit(~(rows := self.folds == fold))
            with torch.no_grad():
                logits[torch.from_numpy(rows)] = found = fitted.calibrated_logits(logits_of(fitted, rows))
            losses[rows] = self._loss(found, torch.from_numpy(self.classes[rows])).numpy()
            if rival and np.nansum(rival.losses - losses) <= 0:
                break
        return Candidate(method, logits, losses, fit)


def folds_by_patient(classes: NDArray, patients: NDArray) -> NDArray[np.intp]:
    """Patients are dealt out in turn, in the order of their rarest class, so each fold gets its share of that."""
    _, kinds, counts = np.unique(classes, return_inverse=True, return_counts=True)
    order = patients[np.lexsort([patients, kinds, counts[kinds]])]
    fold_of = {patient: place % FOLDS for place, patient in enumerate(dict.fromkeys(order.tolist()))}
    return np.array([fold_of[patient] for patient in patients.tolist()])
