"""Guided-tuning as a stage of the one training loop."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cofida_mobile.models import Output, Student
from cofida_mobile.recipe import Augmentation, Recipe, Schedule
from cofida_mobile.training import losses
from cofida_mobile.training.loop import Stage
from cofida_mobile.training.photos import Batch, TrainingPhotos, draw, joined
from cofida_mobile.training.stages.learner import class_weights
from cofida_mobile.training.stages.teacher import consistency

from .camera_simulator import CameraSimulator
from .changes import ChangedStudent
from .new_classes import drift
from .objective import guided_loss

FLIPS_AND_ROT90 = Augmentation(crop=1, colour=0, cast=0, blur=0)


class Step(NamedTuple):
    target: Batch | None  # labelled photos of the new camera; or strong views of unlabelled ones
    weak: Tensor | None  # the weak views of unlabelled ones
    adapt: Batch  # transformed source photos, then calibration photos
    familiar: Tensor  # what the old model is shown of the first rows of `adapt`


class GuidedStage(Stage):
    name = "Tuning"
    alpha: Tensor

    def __init__(
        self,
        student: Student,
        original: Student,
        target: TrainingPhotos,
        simulator: CameraSimulator | None,
        recipe: Recipe,
    ) -> None:
        super().__init__()
        self.model, self.original = ChangedStudent(student), copy.deepcopy(original).requires_grad_(False)
        self.result = self.model.changes
        self.target, self.simulator, self.recipe, self.settings = target, simulator, recipe, recipe.tune
        self.labelled = np.flatnonzero(target.train & target.labelled)
        self.unlabelled = np.flatnonzero(target.train)
        self.source = np.flatnonzero(simulator.photos.train) if simulator else self.labelled
        teaching = target if len(self.labelled) or not simulator else simulator.photos
        self.register_buffer("alpha", class_weights(teaching, student, recipe.focal_alpha))
        source_alpha = class_weights(simulator.photos, student, recipe.focal_alpha) if simulator else self.alpha
        self.register_buffer("source_alpha", source_alpha.clone())
        self.steps_per_epoch = self.settings.steps * (1 if len(self.labelled) else self.settings.unlabelled_factor)

    @property
    def schedule(self) -> Schedule:
        return Schedule(epochs=1, learning_rate=self.settings.learning_rate, weight_decay=0, warmup=0.1, patience=1)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def batch(self, step: int, random: np.random.Generator) -> Step:
        recipe, count = self.recipe, self.settings.batch_size
        view = recipe.weak if self.settings.augment else FLIPS_AND_ROT90

        def some(photos: TrainingPhotos, pool: np.ndarray, count: int, salt: int) -> Batch:
            return photos.augmented(draw(pool, count, step, recipe.seed + salt), view, random)

        target = weak = None
        if len(self.labelled):
            target = some(self.target, self.labelled, count, 0)
        elif self.settings.consistency_weight:
            weak = some(self.target, self.unlabelled, count, 0).pixels
            target = self.target.augmented(draw(self.unlabelled, count, step, recipe.seed), recipe.strong, random)
        if not self.simulator:
            adapt = some(self.target, self.labelled, count, 1)
            return Step(target, weak, adapt, adapt.pixels)

        calibration = count // 4 if len(self.labelled) else 0
        source = some(self.simulator.photos, self.source, count - calibration, 2)
        pixels = source.pixels.numpy()
        familiar = torch.from_numpy(self.simulator.as_the_old_camera(pixels, step))
        adapt = source._replace(
            pixels=torch.from_numpy(self.simulator.for_training(pixels, random, self.settings.transform_chance))
        )
        return Step(
            target,
            weak,
            joined(adapt, some(self.target, self.labelled, calibration, 1)) if calibration else adapt,
            familiar,
        )

    def forward(self, batch: Step, progress: float) -> Tensor:
        settings, theta = self.settings, list(self.model.changes)
        with torch.no_grad():
            anchor = (
                self.original(batch.familiar)
                if settings.beta2 and (settings.answer_anchor or settings.feature_anchor)
                else None
            )
            weak = None if batch.weak is None else self.model(theta, batch.weak)

        # Without an inner step both losses see the same weights, and one pass is quicker than two.
        together = None
        if batch.target and settings.beta2 and not settings.inner_step:
            together = self.model(theta, torch.cat([batch.adapt.pixels, batch.target.pixels]))
        border = len(batch.adapt.pixels)

        def supervised(output: Output, classes: Tensor, alpha: Tensor) -> Tensor:
            return settings.label_weight * losses.focal(output.logits, classes, alpha, self.recipe.focal_gamma)

        def target(changes: Sequence[Tensor]) -> Tensor:
            if batch.target is None:
                return self.alpha.new_zeros(())
            output = together.rows(slice(border, None)) if together else self.model(changes, batch.target.pixels)
            if weak is None:
                return supervised(output, batch.target.classes, self.alpha)
            return settings.consistency_weight * consistency(output, weak, self.recipe.teacher, progress)

        def adapt(changes: Sequence[Tensor]) -> Tensor:
            if not (settings.beta2 or settings.inner_step):
                return self.alpha.new_zeros(())
            output = together.rows(slice(border)) if together else self.model(changes, batch.adapt.pixels)
            loss = supervised(output, batch.adapt.classes, self.get_buffer("source_alpha"))
            return loss + self._anchored(output.rows(slice(len(batch.familiar))), anchor) if anchor else loss

        return guided_loss(
            theta, target, adapt, settings.inner_step, settings.beta1, settings.beta2, settings.second_order
        )

    def _anchored(self, output: Output, anchor: Output) -> Tensor:
        """The old model's view of the untransformed photo is a far richer target than one label."""
        features = losses.squared_error(output.u, anchor.u).mean()
        predictions = drift(self.model.student, output.logits, self.original, anchor.logits)
        return self.settings.feature_anchor * features + self.settings.answer_anchor * predictions
