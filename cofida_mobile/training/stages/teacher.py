"""Stage 1: the teacher learns from labels, and from agreeing with its own average (Eq. 7–14)."""

import math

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


class TeacherStage(LearnerStage):
    name = "Teacher"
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
        guided = settings.guide_weight and teacher.concepts and not photos.labelled[self.target].all()
        guide = concept_guide(photos, self.alpha, recipe.focal_gamma) if guided else None
        self.register_buffer("guide", guide, persistent=False)

    def batch(self, step: int, random: np.random.Generator) -> tuple[Batch, Batch | None]:
        """Source photos followed by strong views of target photos; and those photos' weak views."""
        recipe = self.recipe
        chosen = draw(self.source, recipe.batch_size, step, recipe.seed)
        source = self.photos.augmented(chosen, recipe.weak, random)
        if not len(self.target):
            return source, None
        # Another seed, or a lesion's two photos would always share a batch.
        chosen = draw(self.target, min(recipe.batch_size, len(self.target)), step, recipe.seed + 1)
        strong, weak = (self.photos.augmented(chosen, view, random) for view in (recipe.strong, recipe.weak))
        return joined(source, strong), weak

    def forward(self, batch: tuple[Batch, Batch | None], progress: float) -> Tensor:
        seen, weak = batch
        settings = self.settings
        # One pass for both domains, so that BatchNorm learns the statistics that it will use.
        output = run_on(self.online, seen)
        edit = output.edit[seen.classes >= 0]
        loss = (
            self.supervision(output, seen)
            + settings.orthogonality_weight
            * losses.orthogonality(edit, self.online.classifier.get_parameter("0.weight"))
            + settings.norm_weight * losses.edit_norm(edit, settings.max_edit_norm)
        )
        if weak is None:
            return loss
        with torch.no_grad():
            average = run_on(self.result, weak)
        strong = output.rows(slice(-len(weak.pixels), None))
        if self.guide is not None:
            wanted = self.guide[weak.indices].lerp(average.logits, OWN_SHARE)
            each = losses.kl(wanted, strong.logits, 1)
            guided = (weak.classes == UNLABELLED) & ~weak.concepts.isnan().all(dim=1)
            loss = loss + settings.guide_weight * losses.masked_mean(each, guided)
        return loss + consistency(strong, average, settings, progress)


def consistency(strong: Output, weak: Output, settings: TeacherRecipe, progress: float) -> Tensor:
    """Eq. 14, over the photos that the average is sure about before any sharpening."""
    sure = weak.logits.softmax(dim=1).amax(dim=1) >= losses.confidence_threshold(progress, *settings.confidence)
    each = (
        settings.kl_weight * losses.symmetric_kl(strong.logits, weak.logits, settings.temperature)
        + settings.feature_weight * losses.squared_error(strong.u, weak.u)
        + settings.edit_weight * losses.squared_error(strong.edit, weak.edit)
    )
    return losses.masked_mean(each, sure)
