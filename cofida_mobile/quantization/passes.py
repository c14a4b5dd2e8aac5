"""Preparing a student for int8, as one list of passes. Training, tuning and export all call `prepare_int8`.

This is not torchao's PT2E, for three reasons. PT2E leaves float islands around SiLU and mean in a TFLite file. Its
quantizer for Core ML does not import with current PyTorch. And its result is a graph for one back end, whereas these
passes leave a plain float student, plus a range for each layer, from which both formats are written.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..inference.sharding import on_each_batch
from ..models import Student
from .equalisation import equalise, with_activation_gains
from .gptq import gptq_round
from .graph import LayerGraph
from .layers import Layer
from .ranges import choose_ranges
from .simulation import round_weight

OUTLIER_PEAK = 8  # times the median photo's largest activation
GPTQ_PHOTOS, GPTQ_BATCH = 96, 6  # each batch adds to Hessians that are far larger than its patches
_PIXELS_A_BATCH = 3 * 192**2  # these passes keep every layer's output and gradient, and are quickest within the cache


@dataclass
class Preparation:
    """What the passes work on. While they run, the backbone is right only through `graph`."""

    student: Student
    graph: LayerGraph  # shares the student's weights
    pixels: Tensor  # the calibration photos, N×H×W×3
    kept: Tensor = field(init=False)  # which of the given photos those are
    undo: ExitStack = field(default_factory=ExitStack)


@dataclass(frozen=True)
class Int8Student:
    student: Student  # a float model with ranges, whose weights lose nothing when they are quantized
    rounded: LayerGraph  # its backbone as int8 runs it, with BatchNorm folded in
    unrounded: LayerGraph  # the same before the weights were rounded, for float fallback layers
    kept: Tensor  # which of the photos were no outliers


Pass = Callable[[Preparation], None]


def drop_outliers(work: Preparation) -> None:
    work.kept = ~outliers(work.student, work.graph, work.pixels)
    work.pixels = work.pixels[work.kept]


def equalise_channels(work: Preparation) -> None:
    """Cross-layer equalisation. A student that has ranges was equalised when it got them."""
    if not work.student.description.ranges:
        work.student = work.student.changed(gates=equalise(work.student, work.graph, small_batches(work.pixels)))


def apply_activation_gains(work: Preparation) -> None:
    """The part of the equalisation that crosses SiLU or hard-swish, which only the int8 graph can express."""
    work.undo.enter_context(with_activation_gains(work.graph, work.student.description.gates))


def calibrate_ranges(work: Preparation) -> None:
    work.student = work.student.changed(ranges=choose_ranges(work.student, work.graph, small_batches(work.pixels)))


def round_by_gptq(work: Preparation) -> None:
    """For a model without quantization-aware training."""
    some = work.pixels[:: max(1, len(work.pixels) // GPTQ_PHOTOS)]
    gptq_round(work.graph, [work.student.normalise(batch) for batch in some.split(GPTQ_BATCH)])


@torch.no_grad()
def round_to_nearest(work: Preparation) -> None:
    """For weights that were trained under rounding."""
    for layer in work.graph.weighted:
        layer.weight.copy_(round_weight(layer.weight))


PASSES: tuple[Pass, ...] = (drop_outliers, equalise_channels, apply_activation_gains, calibrate_ranges)


def prepare_int8(student: Student, pixels: Tensor, *rounding: Pass) -> Int8Student:
    """Run `PASSES` on a copy of the student, and then the passes in `rounding`, which put its weights on the grid."""
    student = copy.deepcopy(student).requires_grad_(True).eval()
    work = Preparation(student, LayerGraph(student), pixels)
    with work.undo:
        for run in PASSES:
            run(work)
        unrounded = work.graph.frozen()
        for run in rounding:
            run(work)
        return Int8Student(work.student, work.graph.frozen(), unrounded, work.kept)


@contextmanager
def int8_graph(student: Student) -> Iterator[LayerGraph]:
    """The graph that a prepared student's ranges belong to. Meanwhile, run the backbone only through it."""
    with with_activation_gains(LayerGraph(student), student.description.gates) as graph:
        yield graph


def outliers(student: Student, graph: LayerGraph, pixels: Tensor) -> Tensor:
    """EfficientNets give the odd photo huge activations. Ranges that held those would be too coarse for all others."""
    frozen = graph.frozen()

    def peaks_of(batch: Tensor) -> Tensor:
        peaks = [torch.zeros(len(batch))]

        def record(layer: Layer, inputs: list[Any]) -> Any:
            if layer.kind == "conv2d":
                peaks.append(inputs[0].abs().amax(dim=(1, 2, 3)))
            return layer(inputs)

        frozen(student.normalise(batch), record)
        return torch.stack(peaks).amax(dim=0)

    peaks = torch.cat(list(on_each_batch(peaks_of, small_batches(pixels), "Looking for outliers")))
    return peaks > OUTLIER_PEAK * peaks.median()


def small_batches(pixels: Tensor) -> tuple[Tensor, ...]:
    return pixels.split(max(1, _PIXELS_A_BATCH // pixels.shape[1] ** 2))
