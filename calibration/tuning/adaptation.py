"""The ways to adapt a student, by what the user has: pairs, labels, or photos alone."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from cofida_mobile.data.labels import class_of
from cofida_mobile.data.samples import DEFAULT_DOMAIN
from cofida_mobile.decision.threshold import (
    DEFAULT_SENSITIVITY,
    Evidence,
    carried_over,
    choose_threshold,
    keeping_recall,
)
from cofida_mobile.description import OUTSIDE, OUTSIDE_POSITIVE, UNLABELLED, Description, Outputs, Threshold
from cofida_mobile.errors import InputError
from cofida_mobile.evaluation.metrics import validation_of
from cofida_mobile.evaluation.paired import DecisionChanges
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.inference.batches import batched
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.quantization.passes import prepare_int8, round_to_nearest
from cofida_mobile.recipe import Recipe
from cofida_mobile.training.hardware import create_accelerator
from cofida_mobile.training.loop import fit
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.post_hoc import with_camera_signature, with_retake_check
from cofida_mobile.training.pretraining import Pretrained
from cofida_mobile.training.run_folder import RunFolder

from .camera_simulator import CameraSimulator
from .guided import GuidedStage
from .head import Anchor
from .labelled import CORRECTED_HEAD, GUIDED, HEAD, Candidate, CrossValidation
from .outcome import NEW_TOLERANCE, OLD_TOLERANCE, Adapted, BeforeAfter, Predicted
from .unlabelled import PHOTOS, fit_to_signature

CORRECTION = "a camera correction"
NEGLIGIBLE = 0.005  # a mean change in score, about that of int8 rounding
RANGE_PHOTOS = 96  # of each kind
ANCHOR_PHOTOS = 1000


@dataclass(frozen=True)
class Adaptation:
    old: Student
    target: TrainingPhotos
    simulator: CameraSimulator | None  # with the source
    recipe: Recipe
    start: Pretrained | None
    folder: RunFolder

    def correct(self) -> Adapted:
        """Without labels. The network stays as it is, and so do its int8 ranges."""
        old, photos = self.old, self.target.pixels(self.target.train, PHOTOS)
        signed = with_camera_signature(old, self.simulator.photos) if self.simulator and not old.signature else old
        corrected = fit_to_signature(signed, photos)
        before, after = (old.description.task.scores(outputs(each, photos).probabilities) for each in (old, corrected))
        return Adapted(corrected, CORRECTION) if np.abs(after - before).mean() > NEGLIGIBLE else Adapted(old, None)

    def guide_by_source(self, student: Student) -> Adapted:
        """Without labels, for one model that serves several cameras."""
        guided = self._renewed(self.guide(self.started(student), self.target.train, "tuning"))
        return Adapted(guided, GUIDED, self._on_old_domain(guided))

    def learn_labels(self, student: Student, seen: NDArray[np.bool_], unseen: bool, new_sensitivity: bool) -> Adapted:
        """`seen` marks the photos that trained the old model. They may teach, but their scores prove nothing."""
        student, method = self.started(student), self.recipe.tune.method
        validation = CrossValidation(self.target, student, self.recipe.tune)
        tried = [best := validation.head(HEAD, student, self._anchor(student))]
        # A correction would spoil the old camera's photos, which a user who gives the source wants to keep.
        if method == "choose" and not (self.simulator or self.start) and (correction := self.correct()).method:
            corrected = student.with_correction(correction.student.correction)
            tried.append(validation.head(CORRECTED_HEAD, corrected, None))
            best = validation.better(best, tried[-1])
        if method != "head":
            tried.append(validation.guided(best, self.guide, racing=method == "choose"))
            best = validation.better(best, tried[-1]) if method == "choose" else tried[-1]
        student = best.fit(np.ones(len(validation.indices), bool))
        adapted = self._judged(
            self._renewed(student) if best.method == GUIDED or self.start else student,
            validation,
            best,
            seen,
            unseen,
            new_sensitivity,
        )
        losses = {each.method: None if np.isnan(each.losses).any() else float(each.losses.mean()) for each in tried}
        return replace(adapted, methods=losses)

    def _judged(
        self,
        student: Student,
        validation: CrossValidation,
        chosen: Candidate,
        seen: NDArray[np.bool_],
        unseen: bool,
        new_sensitivity: bool,
    ) -> Adapted:
        """The threshold and the before-and-after, both from the cross-validated predictions."""
        fresh = ~seen[validation.indices]
        unseen, rows = (unseen, fresh) if fresh.any() else (False, ~fresh)
        indices, probabilities = validation.indices[rows], chosen.logits.softmax(dim=1).numpy()[rows]
        known, classes, patients = student.description, validation.classes[rows], validation.patients[rows]
        before, domains = outputs(self.old, self.target.cache.each(indices)), tuple(self.target.data.domains)
        domains = domains if len(domains) > 1 else (DEFAULT_DOMAIN,)  # the new camera's, whatever its name
        evidence = Evidence(
            "cross-validated photos", known.task.scores(probabilities), classes, patients, domains, unseen
        )
        student = student.changed(threshold=self._threshold(known, evidence, before, new_sensitivity))
        new = (student.description, probabilities, classes)
        name, old = "the new camera's photos, cross-validated", self._predicted(student, self.target, indices, before)
        student = student.changed(
            validation={"cross-validated photos of the new camera": validation_of(*new, patients)}
        )
        after = student.description.decisions(Outputs(probabilities, before.retake))
        return Adapted(
            student,
            chosen.method,
            [BeforeAfter.of(name, old, new, patients, NEW_TOLERANCE), *self._on_old_domain(student)],
            cross_validated=DecisionChanges.of(self.old.description.decisions(before), after),
        )

    def _threshold(self, known: Description, evidence: Evidence, before: Outputs, new_sensitivity: bool) -> Threshold:
        """Too few positives to verify one may lower the old threshold, but neither raise it nor lose recall."""
        old, found = self.old.description, []
        if 0 < known.task.is_positive(evidence.classes).sum() < len(evidence.classes):
            found.append(choose_threshold(known, evidence, self.recipe.sensitivity or DEFAULT_SENSITIVITY))
        if known.task == old.task and not new_sensitivity and not any(each.verified for each in found):
            found += [
                carried_over(old.threshold),
                keeping_recall(known.task, evidence, old.flags(before.probabilities)),
            ]
        if not found:
            raise InputError(f"{self.target.data.origin}: a new task or sensitivity needs positive and negative photos")
        return min(found, key=lambda each: each.value).changed(reason=found[0].reason, sensitivity=found[0].sensitivity)

    def _on_old_domain(self, student: Student) -> list[BeforeAfter]:
        if not self.simulator:
            return []
        source = self.simulator.photos
        indices = np.flatnonzero(source.val & (source.classes != UNLABELLED))
        photos = self._familiar(self.simulator, indices)
        old = self._predicted(student, source, indices, outputs(self.old, photos))
        new = (student.description, outputs(student, photos).probabilities, source.classes[indices])
        return [BeforeAfter.of("the old domain", old, new, source.lesions[indices], OLD_TOLERANCE)]

    def _predicted(self, student: Student, photos: TrainingPhotos, indices: NDArray, said: Outputs) -> Predicted | None:
        """The old model's side of a comparison, if it flags what the new one does."""
        old = self.old.description
        if old.task.name != student.description.task.name:
            return None
        classes = [class_of(photos.data.samples[index].label or "", old.task) for index in indices]
        fallback = np.where(photos.positive[indices], OUTSIDE_POSITIVE, OUTSIDE)
        return (
            old,
            said.probabilities,
            np.array([f if c is None else c for c, f in zip(classes, fallback, strict=True)]),
        )

    def _anchor(self, student: Student) -> Anchor | None:
        if not self.simulator:
            return None
        photos = self._familiar(self.simulator, self.simulator.photos.some(self.simulator.photos.train, ANCHOR_PHOTOS))
        old = run_network(self.old, photos)
        return Anchor(
            (run_network(student.features, photos) if self.start else old.v).clone(), self.old, old.logits.clone()
        )

    @staticmethod
    def _familiar(simulator: CameraSimulator, indices: NDArray) -> Pixels:
        batches = enumerate(batched(simulator.photos.cache.each(indices)))
        return np.concatenate([simulator.as_the_old_camera(batch, seed) for seed, batch in batches])

    def started(self, student: Student) -> Student:
        """With a pre-trained backbone, whose weights are not equalised."""
        if not self.start:
            return student
        self.start.start(student)
        return student.changed(ranges={}, gates={})

    def guide(self, student: Student, among: NDArray[np.bool_], name: str) -> Student:
        stage = GuidedStage(copy.deepcopy(student), self.old, self.target, among, self.simulator, self.recipe)
        fit(stage, stage.schedule, create_accelerator(), self.recipe.seed, self.folder.state(name))
        return stage.model.commit()

    def _renewed(self, student: Student) -> Student:
        """All that depends on the backbone's weights: the int8 ranges, the retake check and the signature."""
        target, simulator, recipe = self.target, self.simulator, self.recipe
        random = np.random.default_rng(recipe.seed)
        indices = np.resize(target.some(target.train, RANGE_PHOTOS), RANGE_PHOTOS)
        pixels = [target.augmented(indices, view, random).pixels for view in (recipe.weak, recipe.strong)]
        if simulator:
            indices = simulator.photos.some(simulator.photos.train, RANGE_PHOTOS)
            source = simulator.photos.augmented(indices, recipe.strong, random).pixels
            pixels += [source, torch.from_numpy(simulator.as_the_new_cameras(source.numpy(), recipe.seed))]
        student = prepare_int8(student, torch.cat(pixels), round_to_nearest).student
        return with_camera_signature(with_retake_check(student, target), target)


def outputs(student: Student, photos: Iterable[Pixels]) -> Outputs:
    return Outputs(*map(torch.Tensor.numpy, run_network(student.outputs, photos)))
