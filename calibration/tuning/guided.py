"""Guided-tuning as a stage of the one training loop."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cofida_mobile.description import UNLABELLED
from cofida_mobile.models import Output, Student
from cofida_mobile.recipe import Augmentation, Recipe, Schedule
from cofida_mobile.training import losses
from cofida_mobile.training.loop import Stage
from cofida_mobile.training.photos import Batch, TrainingPhotos, draw, joined
from cofida_mobile.training.stages.teacher import consistency

from .camera_simulator import CameraSimulator
from .changes import ChangedStudent
from .label_loss import LabelLoss
from .new_classes import drift
from .objective import guided_loss

FLIPS_AND_ROT90 = Augmentation(crop=1, stretch=False, colour=0, cast=0, blur=0)


class Step(NamedTuple):
    target: Batch | None  # labelled photos of the new camera; or strong views of unlabelled ones
    weak: Tensor | None  # the weak views of unlabelled ones
    adapt: Batch  # transformed source photos, then calibration photos
    familiar: Tensor  # what the old model is shown of the first rows of `adapt`


class GuidedStage(Stage):
    name = "Tuning"

    def __init__(
        self,
        student: Student,
        original: Student,
        target: TrainingPhotos,
        among: NDArray[np.bool_],
        simulator: CameraSimulator | None,
        recipe: Recipe,
    ) -> None:
        """`student` is changed in place. It learns from the target's photos in `among`."""
        super().__init__()
        self.model, self.original = ChangedStudent(student), copy.deepcopy(original).requires_grad_(False)
        self.result = self.model.changes
        self.target, self.simulator, self.recipe, self.settings = target, simulator, recipe, recipe.tune
        self.labelled = np.flatnonzero(among & (target.classes != UNLABELLED))
        self.unlabelled = np.flatnonzero(among)
        self.source = np.flatnonzero(simulator.photos.train) if simulator else self.labelled
        task, balance = student.description.task, self.settings.class_balance
        known = [target.classes[self.labelled], *([simulator.photos.classes[self.source]] if simulator else [])]
        self.target_loss, self.adapt_loss = (
            LabelLoss(task, some, balance) for some in (known[0], np.concatenate(known))
        )
        self.steps_per_epoch = self.settings.steps

    @property
    def schedule(self) -> Schedule:
        return Schedule(epochs=1, learning_rate=self.settings.learning_rate, weight_decay=0, warmup=0.1, patience=1)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def batch(self, step: int, random: np.random.Generator) -> Step:
        recipe, count = self.recipe, self.settings.batch_size
        view = recipe.weak.changed(stretch=False) if self.settings.augment else FLIPS_AND_ROT90

        def some(photos: TrainingPhotos, pool: np.ndarray, count: int, salt: int) -> Batch:
            return photos.augmented(draw(pool, count, step, recipe.seed + salt), view, random)

        target = weak = None
        if len(self.labelled):
            target = some(self.target, self.labelled, count, 0)
        elif self.settings.consistency_weight:
            weak = some(self.target, self.unlabelled, count, 0).pixels
            strong = recipe.strong.changed(stretch=False)
            target = self.target.augmented(draw(self.unlabelled, count, step, recipe.seed), strong, random)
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

        def supervised(output: Output, classes: Tensor, loss: LabelLoss) -> Tensor:
            return settings.label_weight * loss(self.model.student.calibrated_logits(output.logits), classes).mean()

        def target(changes: Sequence[Tensor]) -> Tensor:
            if batch.target is None:
                return theta[0].new_zeros(())
            output = together.rows(slice(border, None)) if together else self.model(changes, batch.target.pixels)
            if weak is None:
                return supervised(output, batch.target.classes, self.target_loss)
            return settings.consistency_weight * consistency(output, weak, self.recipe.teacher, progress)

        def adapt(changes: Sequence[Tensor]) -> Tensor:
            if not (settings.beta2 or settings.inner_step):
                return theta[0].new_zeros(())
            output = together.rows(slice(border)) if together else self.model(changes, batch.adapt.pixels)
            loss = supervised(output, batch.adapt.classes, self.adapt_loss)
            return loss + self._anchored(output.rows(slice(len(batch.familiar))), anchor) if anchor else loss

        return guided_loss(
            theta, target, adapt, settings.inner_step, settings.beta1, settings.beta2, settings.second_order
        )

    def _anchored(self, output: Output, anchor: Output) -> Tensor:
        """The old model's view of the untransformed photo is a far richer target than one label."""
        features = losses.squared_error(output.u, anchor.u).mean()
        predictions = drift(self.model.student, output.logits, self.original, anchor.logits)
        return self.settings.feature_anchor * features + self.settings.answer_anchor * predictions
