"""Stage 3: make the student fit for int8 without changing what it says."""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...models import Student
from ...quantization.graph import LayerGraph
from ...quantization.passes import fit_ranges, round_for, snap_weights, without_outliers
from ...quantization.simulation import Int8Plan
from ...recipe import Recipe, Schedule
from .. import losses
from ..loop import Stage
from ..photos import Batch, TrainingPhotos, draw

RANGE_PHOTOS = 384  # fewer above 192 px; each is used plain and in a strong view
VALIDATION_PHOTOS = 256


def fit_for_int8(
    student: Student,
    photos: TrainingPhotos,
    recipe: Recipe,
    fit: Callable[[Stage, Schedule], None],
) -> Student:
    """Equalise channels, choose ranges, fine-tune under simulated int8, and leave the weights on the int8 grid."""
    student.requires_grad_(True).eval()
    indices = photos.some(photos.train, min(RANGE_PHOTOS, RANGE_PHOTOS * 192**2 // photos.size**2))
    strong = photos.augmented(indices, recipe.strong, np.random.default_rng(recipe.seed))
    pixels = without_outliers(student, torch.cat([*(batch.pixels for batch in photos.plain(indices)), strong.pixels]))
    original = copy.deepcopy(student)
    with fit_ranges(student, pixels) as graph:
        if recipe.int8.epochs:
            fit(Int8Stage(student, graph, original, photos, recipe), recipe.int8)
            snap_weights(graph)
        else:
            round_for(student, graph, pixels)
    return student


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
        self.steps_per_epoch = math.ceil(len(self.pool) / recipe.batch_size)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # no dropout, and BatchNorm stays as it will be exported

    def batch(self, step: int, random: np.random.Generator) -> Batch:
        chosen = draw(self.pool, self.recipe.batch_size, step, self.recipe.seed)
        return self.photos.augmented(chosen, self.recipe.weak, random)

    def forward(self, batch: Batch, progress: float) -> Tensor:
        with torch.no_grad():
            wanted = self.original(batch.pixels)
        got = self.result.head(self.plan.simulate(self.graph, self.result.normalise(batch.pixels)))
        return (losses.squared_error(got.logits, wanted.logits) + losses.squared_error(got.v, wanted.v)).mean()

    def validate(self) -> float:
        """One less the mean error in probability."""
        errors = []
        for batch in self.photos.plain(self.photos.some(self.photos.val, VALIDATION_PHOTOS)):
            pixels = batch.pixels.to(next(self.parameters()).device)
            got = self.result.head(self.plan.simulate(self.graph, self.result.normalise(pixels)))
            errors.append((got.logits.softmax(dim=1) - self.original(pixels).logits.softmax(dim=1)).abs().amax(dim=1))
        return 1 - torch.cat(errors).mean().item()
