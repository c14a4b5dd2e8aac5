"""The variants of a model that an int8 file can be made from. They are copies: the reference stays the user's own."""

import copy
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.errors import InputError
from cofida_mobile.quantization.fallback import cheapest_layers, float_costs
from cofida_mobile.quantization.graph import LayerGraph
from cofida_mobile.quantization.passes import fit_ranges, round_for, small_batches, without_outliers
from cofida_mobile.quantization.sensitivity import measure_sensitivity
from cofida_mobile.quantization.simulation import Int8Plan, Range, rounded_tensors
from cofida_mobile.recipe import load_recipe
from cofida_mobile.utils.progress import note, track

from .parity.images import ImagePool
from .phone_model import ExportInput

MIN_PHOTOS = 8  # set aside, which is a quarter of those given
STRONG_VIEWS = 32


class QuantizedVariants:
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

    @property
    def weighted_layers(self) -> int:
        return len(self._faithful.graph.weighted)

    def fallback_layers(self, share: float) -> tuple[str, ...]:
        """The quickest set that leaves at most this share of int8's sensitivity."""
        return cheapest_layers(self._costs, self._sensitivity, share) if share else tuple(self._costs)

    def with_float(self, layers: Collection[str]) -> ExportInput:
        """The rounded form, but with these layers' weights as they were, and with no mean error in its logits."""
        if not self._needs_fitting:
            return self._faithful
        graph, student = self._rounded.frozen(), copy.deepcopy(self._faithful.student)
        for layer, original in zip(graph.weighted, self._faithful.graph.weighted, strict=True):
            if layer.name in layers:
                layer.weight, layer.bias = original.weight, original.bias
        if len(layers) < len(graph.weighted):
            plan = Int8Plan.of(graph, self.ranges, layers)
            excess = self._mean_logits(partial(plan.simulate, graph)) - self._faithful_logits
            student.classifier[-1].get_parameter("bias").data -= excess
        return replace(self._faithful, student=student, graph=graph)

    @torch.no_grad()
    def _mean_logits(self, features: Callable[[Tensor], Tensor]) -> Tensor:
        student = self._faithful.student
        return torch.cat([student.head(features(x)).logits for x in self._normalised("Bias correction")]).mean(dim=0)

    @cached_property
    def _faithful_logits(self) -> Tensor:
        return self._mean_logits(self._faithful.graph)

    def _normalised(self, what: str) -> Iterator[Tensor]:
        batches = small_batches(self._plain)
        return map(self._faithful.student.normalise, track(batches, what, len(batches)))

    @cached_property
    def _faithful(self) -> ExportInput:
        """In float it answers as the reference does, so enough float fallback layers must pass."""
        student = self._checkpoint.student
        if self._needs_fitting:
            note(f"Fitting a copy for int8 on {len(self._pool.set_aside().real)} photos, which are not judged")
            with fit_ranges(student := copy.deepcopy(student), self._pixels):
                pass
        export_input = ExportInput.of(student, self._activations, refitted=self._needs_fitting)
        if self._activations and (missing := rounded_tensors(export_input.graph) - student.description.ranges.keys()):
            raise InputError(f"{self._checkpoint.path}: damaged; it holds no int8 range for {min(missing)}")
        return export_input

    @cached_property
    def _rounded(self) -> LayerGraph:
        graph = self._faithful.graph.frozen()
        if self._needs_fitting:
            round_for(self._faithful.student, graph, self._pixels)
        return graph

    @cached_property
    def _costs(self) -> dict[str, float]:
        export_input = self._faithful
        with torch.no_grad():
            return float_costs(
                export_input.graph,
                export_input.student.normalise(torch.zeros(1, export_input.size, export_input.size, 3)),
            )

    @cached_property
    def _sensitivity(self) -> dict[frozenset[str], float]:
        export_input = self._faithful
        return measure_sensitivity(
            export_input.student,
            export_input.graph,
            self._rounded,
            self.ranges,
            self._normalised("Measuring layer sensitivity"),
        )

    @cached_property
    def _plain(self) -> Tensor:
        images = self._pool.set_aside()
        pixels = np.stack([images[index] for index in range(len(images))])
        return without_outliers(self._checkpoint.student, torch.from_numpy(pixels))

    @cached_property
    def _pixels(self) -> Tensor:
        """The images that are set aside, and strong views of some, so that the ranges hold for other photos too."""
        from cofida_mobile.imaging.augment import augment

        some = self._plain[: min(STRONG_VIEWS, len(self._pool.set_aside().real))].numpy()
        strong = torch.from_numpy(augment(some, load_recipe("mobile").strong, some.shape[1], 0))
        return torch.cat([self._plain, without_outliers(self._checkpoint.student, strong)])
