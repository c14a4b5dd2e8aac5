"""Stage 1: the teacher learns from labels, and from agreeing with its own average (Eq. 7–14)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...description import UNLABELLED
from ...models import Output, Teacher
from ...recipe import Recipe, TeacherRecipe
from .. import losses
from ..guide import concept_guide
from ..photos import Batch, TrainingPhotos, draw, joined
from .learner import LearnerStage, run_on

# The average's share in an unlabelled photo's target. Held to the guide alone, the teacher would learn to
# ignore the image in that domain.
OWN_SHARE = 0.7


class Views(NamedTuple):
    source: Batch
    strong: Batch | None  # of target photos
    weak: Batch | None  # of the same photos


class TeacherStage(LearnerStage):
    name = "Teacher"
    online: Teacher
    result: Teacher
    settings: TeacherRecipe
    guide: Tensor | None

    def __init__(self, teacher: Teacher, photos: TrainingPhotos, recipe: Recipe) -> None:
        super().__init__(teacher, photos, recipe, recipe.teacher)
        source = photos.train & photos.labelled & (photos.domains != teacher.description.deployed_on)
        if not source.any():  # a single domain
            source = photos.train & photos.labelled
        settings = self.settings
        adapts = settings.kl_weight or settings.feature_weight or settings.edit_weight or settings.guide_weight
        target = photos.train & ~source & (photos.labelled | bool(adapts))
        self.source, self.target = np.flatnonzero(source), np.flatnonzero(target)
        self.steps_per_epoch = math.ceil(max(len(self.source), len(self.target)) / recipe.batch_size)
        self.apart = not photos.labelled[self.target].any()
        guided = settings.guide_weight and teacher.concepts and not photos.labelled[self.target].all()
        guide = concept_guide(photos, self.alpha, recipe.focal_gamma) if guided else None
        self.register_buffer("guide", guide, persistent=False)

    def batch(self, step: int, random: np.random.Generator) -> Views:
        recipe = self.recipe
        chosen = draw(self.source, recipe.batch_size, step, recipe.seed)
        source = self.photos.augmented(chosen, recipe.weak, random)
        if not len(self.target):
            return Views(source, None, None)
        # Another seed, or a lesion's two photos would always share a batch.
        chosen = draw(self.target, min(recipe.batch_size, len(self.target)), step, recipe.seed + 1)
        return Views(source, *(self.photos.augmented(chosen, view, random) for view in (recipe.strong, recipe.weak)))

    def forward(self, batch: Views, progress: float) -> Tensor:
        """Eq. 7 on the labelled photos, and Eq. 11 on the target's."""
        settings, parts = self.settings, [batch.source, *([batch.strong] if batch.strong else [])]
        seen = joined(*parts)
        # Labels on both domains teach BatchNorm to take them together. Without, it would tell them apart by its
        # statistics, and the target's photos would all fall into one class.
        with torch.set_grad_enabled(progress >= settings.frozen_start):
            v = torch.cat([self.online.features(part.pixels) for part in (parts if self.apart else [seen])])
        output = self.online.head(v, seen.concepts)
        edit = output.edit[seen.classes >= 0]
        loss = (
            self.supervision(output, seen)
            + settings.orthogonality_weight
            * losses.orthogonality(edit, self.online.classifier.get_parameter("0.weight"))
            + settings.norm_weight * losses.edit_norm(edit, settings.max_edit_norm)
        )
        if batch.weak is None:
            return loss
        with torch.no_grad():
            average = run_on(self.result, batch.weak)
        return loss + self.adaptation(output.rows(slice(len(batch.source.pixels), None)), average, batch.weak, progress)

    def adaptation(self, strong: Output, average: Output, weak: Batch, progress: float) -> Tensor:
        settings = self.settings
        loss = consistency(strong, average, settings, progress, self.alpha if settings.balanced_consistency else None)
        if self.guide is None:
            return loss
        each = losses.kl(self.guide[weak.indices].lerp(average.logits, OWN_SHARE), strong.logits, 1)
        guided = (weak.classes == UNLABELLED) & ~weak.concepts.isnan().all(dim=1)
        return loss + settings.guide_weight * losses.masked_mean(each, guided)


def consistency(
    strong: Output, weak: Output, settings: TeacherRecipe, progress: float, alpha: Tensor | None = None
) -> Tensor:
    """Eq. 14, over the photos that the average is sure about before any sharpening."""
    certainty, likeliest = weak.logits.softmax(dim=1).max(dim=1)
    each = (
        settings.kl_weight * losses.symmetric_kl(strong.logits, weak.logits, settings.temperature)
        + settings.feature_weight * losses.squared_error(strong.u, weak.u)
        + settings.edit_weight * losses.squared_error(strong.edit, weak.edit)
    )
    sure = certainty >= losses.confidence_threshold(progress, *settings.confidence)
    weighted = each if alpha is None else each * alpha[likeliest]
    return losses.ramp(progress, *settings.ramp) * losses.masked_mean(weighted, sure)
