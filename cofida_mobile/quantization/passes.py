"""The changes to a student that int8 needs, whatever trained it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from ..models import Student
from .equalisation import equalise, with_activation_gains
from .gptq import gptq_round
from .graph import LayerGraph
from .ranges import choose_ranges
from .simulation import round_weight

_PIXELS_A_BATCH = 8 * 192**2  # these passes keep every layer's output and gradient
_FOR_ROUNDING = 96
OUTLIER_PEAK = 8  # times the median photo's largest activation


@torch.no_grad()
def without_outliers(student: Student, pixels: Tensor) -> Tensor:
    """EfficientNets answer the odd photo with huge activations. Fitted to that one, int8 would lose all others."""
    peaks: list[Tensor] = []

    def record(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        peaks[-1] = peaks[-1].maximum(inputs[0].abs().amax(dim=(1, 2, 3)))

    with ExitStack() as hooks:
        for layer in student.backbone.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_hook(record))
        for batch in small_batches(pixels):
            peaks.append(torch.zeros(len(batch)))
            student.features(batch)
    return pixels[(peak := torch.cat(peaks)) <= OUTLIER_PEAK * peak.median()]


@contextmanager
def int8_graph(student: Student) -> Iterator[LayerGraph]:
    """The graph that the stored ranges belong to. Meanwhile, run the backbone only through it."""
    with with_activation_gains(LayerGraph(student), student.description.gates) as graph:
        yield graph


@contextmanager
def fit_ranges(student: Student, pixels: Tensor, equalised: bool = False) -> Iterator[LayerGraph]:
    """Equalise the channels, unless that is done, and store ranges that suit `pixels`. Yields the `int8_graph`."""
    graph, batches = LayerGraph(student), small_batches(pixels)
    if not equalised:
        student.description = student.description.changed(gates=equalise(student, graph, batches))
    with with_activation_gains(graph, student.description.gates):
        student.description = student.description.changed(ranges=choose_ranges(student, graph, batches))
        yield graph


@torch.no_grad()
def snap_weights(graph: LayerGraph) -> None:
    """The network stays a plain float model, but one whose weights lose nothing when they are quantized."""
    for layer in graph.weighted:
        layer.weight.copy_(round_weight(layer.weight))


def round_for(student: Student, graph: LayerGraph, pixels: Tensor) -> None:
    """GPTQ rounding, for a model without quantization-aware training."""
    some = pixels[:: max(1, len(pixels) // _FOR_ROUNDING)]
    gptq_round(graph, [student.normalise(batch) for batch in small_batches(some)])


def small_batches(pixels: Tensor) -> tuple[Tensor, ...]:
    return pixels.split(max(1, _PIXELS_A_BATCH // pixels.shape[1] ** 2))
