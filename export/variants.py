"""The quantized variants of a model: wholly int8, or with some float fallback layers. The reference is not changed."""

import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.errors import InputError
from cofida_mobile.inference.sharding import on_each_batch
from cofida_mobile.models import Student
from cofida_mobile.quantization.fallback import cheapest_layers, float_costs
from cofida_mobile.quantization.passes import Int8Student, outliers, prepare_int8, round_by_gptq, small_batches
from cofida_mobile.quantization.sensitivity import measure_sensitivity
from cofida_mobile.quantization.simulation import Int8Plan, rounded_tensors
from cofida_mobile.recipe import load_recipe
from cofida_mobile.utils.progress import note

from .parity.images import ImagePool
from .phone_model import ExportInput

MIN_PHOTOS = 8  # set aside, which is a quarter of those given
STRONG_VIEWS = 32


class QuantizedVariants:
    """One of these serves every back end. Without `activations` in int8, the model is taken as it is."""

    def __init__(self, checkpoint: Checkpoint, pool: ImagePool, activations: bool, int8_copy: Student | None) -> None:
        self._checkpoint, self._pool = checkpoint, pool
        student = int8_copy or checkpoint.student
        self.trained_for_int8 = bool(student.description.ranges)
        if activations and not self.trained_for_int8:
            prepared = self._prepare()
            self._unrounded = ExportInput(prepared.student, prepared.unrounded, refitted=True)
            self._rounded = prepared.rounded
        else:
            self._unrounded = ExportInput.of(student, activations, refitted=student is int8_copy)
            self._rounded = self._unrounded.graph
        self.ranges = self._unrounded.student.description.ranges if activations else {}
        self.weighted_layers = len(self._rounded.weighted)
        if activations and (missing := rounded_tensors(self._rounded) - self.ranges.keys()):
            raise InputError(f"{checkpoint.path}: damaged; it holds no int8 range for {min(missing)}")

    def fallback_layers(self, share: float) -> tuple[str, ...]:
        """The quickest set of float fallback layers that leaves at most this share of the quantization error."""
        whole = self._unrounded
        with torch.no_grad():
            costs = float_costs(whole.graph, whole.student.blank())
        return cheapest_layers(costs, self._sensitivity, share) if share else tuple(costs)

    def with_float(self, layers: Collection[str]) -> ExportInput:
        """The rounded model, but with these layers' weights as they were, and with bias correction in its logits."""
        whole = self._unrounded
        if self._rounded is whole.graph:
            return whole
        graph, student = self._rounded.frozen(), copy.deepcopy(whole.student)
        for layer, original in zip(graph.weighted, whole.graph.weighted, strict=True):
            if layer.name in layers:
                layer.weight, layer.bias = original.weight, original.bias
        if len(layers) < len(graph.weighted):
            plan = Int8Plan.of(graph, self.ranges, layers)
            excess = self._mean_logits(partial(plan.simulate, graph)) - self._float_logits
            student.classifier[-1].get_parameter("bias").data -= excess
        return replace(whole, student=student, graph=graph)

    def _prepare(self) -> Int8Student:
        """On the images that are set aside, and strong views of some, so that the ranges hold for other photos too."""
        from cofida_mobile.imaging.augment import augment

        real = len(self._pool.set_aside().real) if self._pool.has_photos else 0
        if real < MIN_PHOTOS:
            raise InputError(
                f"{self._checkpoint.path}: was not trained for int8, so it needs photos of {4 * MIN_PHOTOS} or more "
                "lesions in --data (256 is better; they need no labels). Or export it as w8, fp16 or fp32"
            )
        note(f"Fitting a copy for int8 on {real} photos, which are not judged")
        pixels = self._pool.set_aside().pixels()
        strong = augment(pixels[: min(STRONG_VIEWS, real)], load_recipe("mobile").strong, pixels.shape[1], 0)
        prepared = prepare_int8(self._checkpoint.student, torch.from_numpy(np.vstack([pixels, strong])), round_by_gptq)
        self._images = self._normalised(torch.from_numpy(pixels)[prepared.kept[: len(pixels)]])
        return prepared

    def _mean_logits(self, features: Callable[[Tensor], Tensor]) -> Tensor:
        head = self._unrounded.student.head
        logits = on_each_batch(lambda x: head(features(x)).logits, self._images, "Bias correction")
        return torch.cat(list(logits)).mean(dim=0)

    @torch.no_grad()
    def _normalised(self, pixels: Tensor) -> list[Tensor]:
        return list(map(self._checkpoint.student.normalise, small_batches(pixels)))

    @cached_property
    def _images(self) -> list[Tensor]:
        """Those that are set aside, less the outliers, in batches."""
        whole, pixels = self._unrounded, torch.from_numpy(self._pool.set_aside().pixels())
        return self._normalised(pixels[~outliers(whole.student, whole.graph, pixels)])

    @cached_property
    def _float_logits(self) -> Tensor:
        return self._mean_logits(self._unrounded.graph)

    @cached_property
    def _sensitivity(self) -> dict[frozenset[str], float]:
        whole = self._unrounded
        return measure_sensitivity(whole.student, whole.graph, self._rounded, self.ranges, self._images)
