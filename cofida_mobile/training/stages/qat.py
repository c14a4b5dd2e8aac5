"""Stage 3: quantization-aware training (QAT), which fits the student for int8 without changing its predictions."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...inference.sharding import run_network
from ...models import Output, Student
from ...quantization.graph import LayerGraph
from ...quantization.passes import Preparation, prepare_int8, round_by_gptq, round_to_nearest
from ...quantization.simulation import Int8Plan
from ...recipe import Recipe, Schedule
from .. import losses
from ..loop import Stage
from ..photos import Batch, TrainingPhotos, draw

RANGE_PHOTOS = 384  # fewer above 192 px; each is used plain and in a strong view
VALIDATION_PHOTOS = 256
MAX_STEPS = 128  # in an epoch. The weights need only settle on the grid, however many photos there are


def fit_for_int8(
    student: Student,
    photos: TrainingPhotos,
    recipe: Recipe,
    fit: Callable[[Stage, Schedule], None],
    steps: int | None = None,
) -> Student:
    """The student prepared for int8 on training photos, with quantization-aware training if the recipe has any.

    `steps` is the length of an epoch, where that is not one pass over the photos.
    """
    student = student.reparameterised()

    def quantization_aware_training(work: Preparation) -> None:
        stage = Int8Stage(work.student, work.graph, student, photos, recipe)
        stage.steps_per_epoch = steps or stage.steps_per_epoch
        fit(stage, recipe.int8)

    count = min(RANGE_PHOTOS, RANGE_PHOTOS * 192**2 // photos.size**2)
    strong = photos.augmented(photos.some(photos.train, count), recipe.strong, np.random.default_rng(recipe.seed))
    pixels = torch.cat([torch.from_numpy(photos.pixels(photos.train, count)), strong.pixels])
    rounding = (quantization_aware_training, round_to_nearest) if recipe.int8.epochs else (round_by_gptq,)
    return prepare_int8(student, pixels, *rounding).student


class Int8Stage(Stage):
    """Quantization-aware training against the student's own float predictions. It needs no labels."""

    name, metric = "Int8", "agreement with float"
    mixed_precision = False  # bf16 has too few bits to simulate the rounding
    result: Student

    def __init__(
        self, student: Student, graph: LayerGraph, original: Student, photos: TrainingPhotos, recipe: Recipe
    ) -> None:
        super().__init__()
        self.photos, self.recipe = photos, recipe
        self.result = student
        self.original = original.requires_grad_(False)
        self.graph = graph
        self.plan = Int8Plan.of(self.graph, student.description.ranges)
        self.pool = np.flatnonzero(photos.train)
        self.steps_per_epoch = min(MAX_STEPS, math.ceil(len(self.pool) / recipe.batch_size))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # no dropout, and BatchNorm stays as it will be exported

    def batch(self, step: int, random: np.random.Generator) -> Batch:
        chosen = draw(self.pool, self.recipe.batch_size, step, self.recipe.seed)
        return self.photos.augmented(chosen, self.recipe.weak, random)

    def forward(self, batch: Batch, progress: float) -> Tensor:
        with torch.no_grad():
            wanted = self.original(batch.pixels)
        got = self._simulated(batch.pixels)
        return (losses.squared_error(got.logits, wanted.logits) + losses.squared_error(got.v, wanted.v)).mean()

    def validate(self) -> float:
        """One less the mean error in probability."""

        def error(pixels: Tensor) -> Tensor:
            got, wanted = self._simulated(pixels).logits, self.original(pixels).logits
            return (got.softmax(dim=1) - wanted.softmax(dim=1)).abs().amax(dim=1)

        photos = self.photos.cache.each(self.photos.some(self.photos.val, VALIDATION_PHOTOS))
        return 1 - run_network(error, photos, device=next(self.parameters()).device).mean().item()

    def _simulated(self, pixels: Tensor) -> Output:
        return self.result.head(self.plan.simulate(self.graph, self.result.normalise(pixels)))
