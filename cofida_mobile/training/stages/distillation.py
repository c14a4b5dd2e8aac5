"""Stage 2: the student copies the teacher's logits and edited features from the image alone (Eq. 16)."""

import math

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from ...description import Architecture
from ...inference.sharding import run_network
from ...models import Output, Student, Teacher
from ...models.backbone import preprocessing_for, takes_any_size
from ...recipe import Recipe, StudentRecipe
from ...utils.progress import track
from .. import losses, processes
from ..features import CachedFeatures
from ..photos import Batch, Indices, TrainingPhotos, draw, joined
from .learner import LearnerStage, run_on

TARGET_WEIGHT = 2.5  # how many times as often a photo of the target domain is drawn
MAX_REPEATS = 4  # a handful of photos of a rare diagnosis would be learnt by heart
SMALLEST_SIZE = 96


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


def teacher_outputs(teacher: Teacher, photos: TrainingPhotos, views: int, device: torch.device) -> Output:
    """For each training photo, averaged over that many rot90 views."""

    def mean_over_views(pixels: Tensor, concepts: Tensor) -> Output:
        outputs = [teacher(pixels.rot90(turn, (1, 2)).contiguous(), concepts) for turn in range(views)]
        return Output(*(torch.stack(parts).mean(dim=0) for parts in zip(*outputs, strict=True)))

    def work(indices: Indices) -> Output:
        if isinstance(photos, CachedFeatures):
            return photos.outputs(teacher, indices, device)
        pixels = track(photos.cache.each(indices), "Caching the teacher's outputs", len(indices))
        return run_network(mean_over_views, pixels, photos.concepts[indices], device=device)

    return processes.shared_out(work, np.flatnonzero(photos.train))


def resampled(photos: TrainingPhotos, deployed_on: str | None) -> Indices:
    """The training photos, repeated so that each diagnosis of a domain is drawn by the square root of its number."""
    indices = np.flatnonzero(photos.train)
    domains = np.unique(photos.domains[indices], return_inverse=True)[1]
    _, stratum, counts = np.unique(
        [domains, photos.diagnoses[indices]], axis=1, return_inverse=True, return_counts=True
    )
    weights = np.sqrt(counts.max() / counts).clip(max=MAX_REPEATS)[stratum.ravel()]
    weights *= np.where(photos.domains[indices] == deployed_on, TARGET_WEIGHT, 1)
    return indices.repeat(np.rint(2 * weights / weights.min()).astype(int))


class DistillationStage(LearnerStage):
    name = "Student"
    result: Student
    settings: StudentRecipe

    def __init__(
        self,
        student: Student,
        teacher: Teacher,
        photos: TrainingPhotos,
        recipe: Recipe,
        features: CachedFeatures | None = None,
    ) -> None:
        """With `features`, the teacher is one without its frozen encoders."""
        super().__init__(student, photos, recipe, recipe.student)
        self.teacher, self.features = teacher.requires_grad_(False), features
        alike = student.description.architecture.backbone == teacher.description.architecture.backbone
        self.projection = nn.Identity() if alike else nn.Linear(student.width, teacher.width)
        self.train_indices = np.flatnonzero(photos.train)
        self.pool = resampled(photos, student.description.deployed_on) if self.settings.resample else self.train_indices
        self.steps_per_epoch = math.ceil(len(self.train_indices) / recipe.batch_size)
        self.caches = bool(features or self.settings.teacher_turns)
        self.cached: Output | None = None

    def batch(self, step: int, random: np.random.Generator) -> Batch:
        """Source and target photos alike: half in weak views, half in strong ones."""
        recipe, size = self.recipe, self._size_at(step)
        weak, strong = np.array_split(draw(self.pool, recipe.batch_size, step, recipe.seed), 2)
        return joined(
            self.photos.augmented(weak, recipe.weak, random, size),
            self.photos.augmented(strong, self.settings.strong or recipe.strong, random, size),
        )

    def forward(self, batch: Batch, progress: float) -> Tensor:
        taught, output = self._taught(batch), run_on(self.online, batch)
        features = taught.u if self.settings.match == "u" else taught.v
        return (
            losses.distillation(taught.logits, output.logits, self.settings.temperature)
            + self.settings.feature_weight * losses.squared_error(self.projection(output.u), features).mean()
            + self.supervision(output, batch)
        )

    def _size_at(self, step: int) -> int:
        """Progressive resizing: the first two thirds of the steps see smaller photos, and cost less."""
        settings, full = self.settings, self.photos.size
        if not (self.caches and takes_any_size(settings.backbone)) or full <= SMALLEST_SIZE:
            return full
        third = min(2, 3 * step // (settings.epochs * self.steps_per_epoch))
        return max(SMALLEST_SIZE, round(full * (settings.first_size + (1 - settings.first_size) * third / 2)))

    @torch.no_grad()
    def _taught(self, batch: Batch) -> Output:
        if not self.caches:
            return run_on(self.teacher, batch)
        if self.cached is None:
            photos = self.features or self.photos
            self.cached = teacher_outputs(self.teacher, photos, self.settings.teacher_turns, self.alpha.device)
        rows = torch.from_numpy(np.searchsorted(self.train_indices, batch.indices.cpu().numpy()))
        return send_to_device(self.cached.rows(rows), batch.pixels.device)
