"""The forms of a model that an int8 file can be made from. They are copies: the reference stays the user's own."""

import copy
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.errors import InputError
from cofida_mobile.progress import note
from cofida_mobile.quantization.fitting import fit_ranges, round_for, small_batches
from cofida_mobile.quantization.mixing import cheapest_layers, float_costs
from cofida_mobile.quantization.sensitivity import measure_harm
from cofida_mobile.quantization.simulation import Range, rounded_tensors
from cofida_mobile.recipe import load_recipe

from .parity.images import ImagePool
from .phone_model import Source

MIN_PHOTOS = 8  # set aside, which is a quarter of those given
STRONG_VIEWS = 32


class Forms:
    """Each is made when it is first needed, and then serves every back end."""

    def __init__(self, checkpoint: Checkpoint, pool: ImagePool, activations: bool) -> None:
        """Without `activations` in int8, there is only the model as it is."""
        self._checkpoint, self._pool, self._activations = checkpoint, pool, activations
        self._needs_fitting = activations and not checkpoint.student.description.ranges
        if self._needs_fitting and not (pool.has_photos and len(pool.set_aside().real) >= MIN_PHOTOS):
            raise InputError(
                f"{checkpoint.path}: was not trained for int8, so it needs photos of {4 * MIN_PHOTOS} or more lesions "
                "in --data (256 is better; they need no labels). Or export it as w8, fp16 or fp32"
            )

    @property
    def ranges(self) -> dict[str, Range]:
        return self._faithful.student.description.ranges if self._activations else {}

    @cached_property
    def rounded(self) -> Source:
        if not self._needs_fitting:
            return self._faithful
        graph = self._faithful.graph.frozen()
        round_for(self._faithful.student, graph, self._pixels)
        return replace(self._faithful, graph=graph)

    def layers_to_raise(self, share: float) -> tuple[str, ...]:
        """The quickest set that leaves at most this share of int8's harm."""
        return cheapest_layers(self._costs, self._harm, share) if share else tuple(self._costs)

    def with_float(self, layers: Collection[str]) -> Source:
        """The rounded form, but with these layers' weights as they were."""
        if not self._needs_fitting:
            return self._faithful
        graph = self.rounded.graph.frozen()
        for layer, original in zip(graph.weighted, self._faithful.graph.weighted, strict=True):
            if layer.name in layers:
                layer.weight, layer.bias = original.weight, original.bias
        return replace(self._faithful, graph=graph)

    @cached_property
    def _faithful(self) -> Source:
        """In float it answers as the reference does, so raising enough of its layers must pass."""
        student = self._checkpoint.student
        if self._needs_fitting:
            note(f"Fitting a copy for int8 on {len(self._pool.set_aside().real)} photos, which are not judged")
            with fit_ranges(student := copy.deepcopy(student), self._pixels):
                pass
        source = Source.of(student, self._activations, refitted=self._needs_fitting)
        if self._activations and (missing := rounded_tensors(source.graph) - student.description.ranges.keys()):
            raise InputError(f"{self._checkpoint.path}: damaged; it holds no int8 range for {min(missing)}")
        return source

    @cached_property
    def _costs(self) -> dict[str, float]:
        source = self._faithful
        with torch.no_grad():
            return float_costs(source.graph, source.student.normalise(torch.zeros(1, source.size, source.size, 3)))

    @cached_property
    def _harm(self) -> dict[frozenset[str], float]:
        student, images = self._faithful.student, self._pool.set_aside()
        batches = (part for batch in images.batches("Weighing layers") for part in small_batches(torch.tensor(batch)))
        normalised = map(student.normalise, batches)
        return measure_harm(student, self._faithful.graph, self.rounded.graph, self.ranges, normalised)

    @cached_property
    def _pixels(self) -> torch.Tensor:
        """The images that are set aside, and strong views of some, so that the ranges hold for other photos too."""
        from cofida_mobile.data.augment import augment

        images = self._pool.set_aside()
        plain = np.stack([images[index] for index in range(len(images))])
        strong = augment(plain[: min(STRONG_VIEWS, len(images.real))], load_recipe("mobile").strong, plain.shape[1], 0)
        return torch.from_numpy(np.concatenate([plain, strong]))
