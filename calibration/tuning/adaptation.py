"""Changing a student for a new camera: its weights, its int8 ranges, its retake check, and what it says of itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from cofida_mobile.description import Description
from cofida_mobile.models import Student
from cofida_mobile.quantization.passes import prepare_int8, round_to_nearest
from cofida_mobile.recipe import Recipe
from cofida_mobile.training.hardware import create_accelerator
from cofida_mobile.training.loop import fit
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.post_hoc import deployed_batchnorm, statistics_of, with_retake_check
from cofida_mobile.training.pretraining import Pretrained

from ..appearance import Appearance
from ..profile import Profile
from ..survey import deployed_statistics
from . import source_free
from .camera_simulator import CameraSimulator
from .guided import GuidedStage
from .new_classes import refit_classifier

SOURCE_FREE_PHOTOS = 256
RANGE_PHOTOS = 96  # of each kind


@dataclass(frozen=True)
class Adaptation:
    old: Student
    target: TrainingPhotos
    simulator: CameraSimulator | None
    profiles: Sequence[Profile]
    recipe: Recipe
    start: Pretrained | None

    @property
    def retrains(self) -> bool:
        return bool(self.simulator or self.target.labelled.any())

    def apply(self, student: Student, state: Path) -> Student:
        """`student` is a copy of the old one, with the new task. `state` is where an interrupted run goes on from."""
        if self.retrains:
            self.retrain(student, state)
        else:
            self._undo_camera(student)
        student = with_retake_check(self._renew_int8(student), self.target)
        return student.described_as(self._deployed(student))

    def retrain(self, student: Student, state: Path) -> None:
        if self.start:
            self.start.start(student)
        if self.target.labelled.any() and (self.start or student.description.task != self.old.description.task):
            source = self.simulator.photos if self.simulator else None
            refit_classifier(student, self.old, self.target, source, self.recipe)
        stage = GuidedStage(student, self.old, self.target, self.simulator, self.recipe)
        fit(stage, stage.schedule, create_accelerator(), self.recipe.seed, state)
        stage.model.commit()

    def _undo_camera(self, student: Student) -> None:
        photos = self.target.pixels(self.target.train, SOURCE_FREE_PHOTOS)
        deployed = Appearance.of(deployed_statistics(self.old.description)[1])
        source_free.adapt(student, photos, Appearance.of(self.profiles[0].statistics), deployed, self.recipe.tune)

    def _renew_int8(self, student: Student) -> Student:
        target, simulator, recipe = self.target, self.simulator, self.recipe
        random = np.random.default_rng(recipe.seed)
        indices = np.resize(target.some(target.train, RANGE_PHOTOS), RANGE_PHOTOS)
        pixels = [target.augmented(indices, view, random).pixels for view in (recipe.weak, recipe.strong)]
        if simulator:
            indices = simulator.photos.some(simulator.photos.train, RANGE_PHOTOS)
            source = simulator.photos.augmented(indices, recipe.strong, random).pixels
            pixels += [source, torch.from_numpy(simulator.as_the_new_cameras(source.numpy(), recipe.seed))]
        if self.start:  # its weights replaced those that were equalised
            student = student.changed(ranges={}, gates={})
        return prepare_int8(student, torch.cat(pixels), round_to_nearest).student

    def _deployed(self, student: Student) -> Description:
        known, target = student.description, self.target
        domains, names = dict(known.domains), []
        for profile in self.profiles:
            name = profile.camera.casefold()
            names.append(name if name not in domains else f"{name} {len(domains) + 1}")
            domains[names[-1]] = profile.statistics
        domains[deployed_on := " + ".join(names)] = statistics_of(target, target.train)
        return known.changed(
            domains=domains,
            deployed_on=deployed_on,
            made_for=known.made_for or known.deployed_on,
            cameras=(*known.cameras, *names),
            protocol="all-labels" if target.labelled.any() else known.protocol,
            # Without retraining, the layers were just made to see what is stored.
            moments=deployed_batchnorm(student, target) if self.retrains else known.moments,
        )
