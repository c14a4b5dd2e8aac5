"""Ever greater efforts to make a model fit for int8. Each works on a copy: the reference stays the user's own."""

import copy
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.data import Dataset
from cofida_mobile.errors import InputError
from cofida_mobile.progress import note
from cofida_mobile.quantization.fitting import fit_ranges, int8_graph, round_for, snap_weights
from cofida_mobile.quantization.simulation import rounded_tensors
from cofida_mobile.recipe import load_recipe

from .parity.images import ImagePool
from .phone_model import Source

if TYPE_CHECKING:
    from cofida_mobile.training.photos import TrainingPhotos

MIN_PHOTOS = 8  # set aside, which is a quarter of those given
STEPS, BATCH = 64, 8


class Int8Forms:
    """Each is made when it is first needed, and then serves every back end."""

    def __init__(self, checkpoint: Checkpoint, pool: ImagePool) -> None:
        self._checkpoint, self._pool = checkpoint, pool
        self._recipe = load_recipe("mobile").changed(batch_size=BATCH)
        self._trained_for_it = bool(checkpoint.description.ranges)
        if not (self._trained_for_it or self._has_photos()):
            raise InputError(
                f"{checkpoint.path}: was not trained for int8, so it needs photos of {4 * MIN_PHOTOS} or more lesions "
                "in --data (256 is better; they need no labels). Or export it as w8, fp16 or fp32"
            )

    def __iter__(self) -> Iterator[Source]:
        """Those that are worth a try wholly in int8."""
        yield self._rounded
        if self._has_photos():
            yield self._fine_tuned

    @cached_property
    def faithful(self) -> Source:
        """In float it answers as the reference does, so raising enough of its layers must pass."""
        if self._trained_for_it:
            source = Source.of(self._checkpoint.student, int8=True)
            if missing := rounded_tensors(source.graph) - source.student.description.ranges.keys():
                raise InputError(f"{self._checkpoint.path}: damaged; it holds no int8 range for {min(missing)}")
            return source
        note(f"Fitting a copy for int8 on {len(self._photos.train)} photos, which are not judged")
        student = copy.deepcopy(self._checkpoint.student)
        with fit_ranges(student, self._pixels):
            pass
        return Source.of(student, int8=True, refitted=True)

    @cached_property
    def _rounded(self) -> Source:
        if self._trained_for_it:
            return self.faithful
        student = copy.deepcopy(self.faithful.student)
        with int8_graph(student) as graph:
            round_for(student, graph, self._pixels)
        return Source.of(student, int8=True, refitted=True)

    @cached_property
    def _fine_tuned(self) -> Source:
        from cofida_mobile.training.hardware import create_accelerator
        from cofida_mobile.training.int8 import Int8Stage
        from cofida_mobile.training.loop import fit

        note("It missed the gate; fine-tuning a copy under simulated int8")
        student = copy.deepcopy(self._rounded.student)
        with int8_graph(student) as graph, tempfile.TemporaryDirectory() as folder:
            stage = Int8Stage(student, graph, copy.deepcopy(self._checkpoint.student), self._photos, self._recipe)
            stage.steps_per_epoch = STEPS
            fit(stage, self._recipe.int8, create_accelerator(), 0, Path(folder, "state"))
            snap_weights(graph)
        return Source.of(student, int8=True, refitted=True)

    def _has_photos(self) -> bool:
        return self._pool.has_photos and len(self._pool.set_aside().real) >= MIN_PHOTOS

    @cached_property
    def _photos(self) -> "TrainingPhotos":
        from cofida_mobile.training.photos import TrainingPhotos

        data = Dataset(self._checkpoint.path, tuple(self._pool.set_aside().real)).all_in("train")
        return TrainingPhotos(data, None, self._checkpoint.description.preprocessing.size)

    @cached_property
    def _pixels(self) -> torch.Tensor:
        photos, images = self._photos, self._pool.set_aside()
        strong = photos.augmented(photos.some(photos.train, 32), self._recipe.strong, np.random.default_rng(0))
        return torch.cat([torch.from_numpy(np.stack([images[index] for index in range(len(images))])), strong.pixels])
