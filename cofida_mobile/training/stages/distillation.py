"""Stage 2: the student copies the teacher's logits and edited features from the image alone (Eq. 16)."""

import math

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from ...description import Architecture
from ...inference.sharding import run_network
from ...models import Output, Student, Teacher
from ...models.backbone import preprocessing_for
from ...recipe import Recipe, StudentRecipe
from ...utils.progress import track
from .. import losses, processes
from ..photos import Batch, Indices, TrainingPhotos, draw, joined
from .learner import LearnerStage, run_on


def student_of(teacher: Teacher, recipe: Recipe) -> Student:
    """A new student, which starts from as much of the teacher as fits it."""
    taught, settings = teacher.description.architecture, recipe.student
    description = teacher.description.changed(
        role="student",
        architecture=Architecture(backbone=settings.backbone, hidden=settings.hidden),
        preprocessing=preprocessing_for(settings.backbone, recipe.image_size),
    )
    alike = settings.backbone == taught.backbone
    student = Student(description, pretrained=recipe.pretrained and not alike)
    if alike:
        student.backbone.load_state_dict(teacher.backbone.state_dict())
        if settings.hidden == taught.hidden:
            student.classifier.load_state_dict(teacher.classifier.state_dict())
    return student


class DistillationStage(LearnerStage):
    name = "Student"
    result: Student
    settings: StudentRecipe

    def __init__(self, student: Student, teacher: Teacher, photos: TrainingPhotos, recipe: Recipe) -> None:
        super().__init__(student, photos, recipe, recipe.student)
        self.teacher = teacher.requires_grad_(False)
        alike = student.description.architecture.backbone == teacher.description.architecture.backbone
        self.projection = nn.Identity() if alike else nn.Linear(student.width, teacher.width)
        self.pool = np.flatnonzero(photos.train)
        self.steps_per_epoch = math.ceil(len(self.pool) / recipe.batch_size)
        self.teacher_outputs: Output | None = None

    def batch(self, step: int, random: np.random.Generator) -> Batch:
        """Source and target photos alike: half in weak views, half in strong ones."""
        recipe = self.recipe
        weak, strong = np.array_split(draw(self.pool, recipe.batch_size, step, recipe.seed), 2)
        return joined(
            self.photos.augmented(weak, recipe.weak, random),
            self.photos.augmented(strong, self.settings.strong or recipe.strong, random),
        )

    def forward(self, batch: Batch, progress: float) -> Tensor:
        taught, output = self._taught(batch), run_on(self.online, batch)
        features = taught.u if self.settings.match == "u" else taught.v
        return (
            losses.distillation(taught.logits, output.logits, self.settings.temperature)
            + self.settings.feature_weight * losses.squared_error(self.projection(output.u), features).mean()
            + self.supervision(output, batch)
        )

    @torch.no_grad()
    def _taught(self, batch: Batch) -> Output:
        if not self.settings.teacher_turns:
            return run_on(self.teacher, batch)
        if self.teacher_outputs is None:
            self.teacher_outputs = processes.shared_out(self._cache_teacher_outputs, self.pool)
        rows = torch.from_numpy(np.searchsorted(self.pool, batch.indices.cpu().numpy()))
        return send_to_device(self.teacher_outputs.rows(rows), batch.pixels.device)

    def _cache_teacher_outputs(self, indices: Indices) -> Output:
        def mean_over_rot90_views(pixels: Tensor, concepts: Tensor) -> Output:
            views = (pixels.rot90(turn, (1, 2)).contiguous() for turn in range(self.settings.teacher_turns))
            outputs = [self.teacher(view, concepts) for view in views]
            return Output(*(torch.stack(parts).mean(dim=0) for parts in zip(*outputs, strict=True)))

        photos = track(self.photos.cache.each(indices), "Caching the teacher's outputs", len(indices))
        return run_network(mean_over_rot90_views, photos, self.photos.concepts[indices], device=self.alpha.device)
