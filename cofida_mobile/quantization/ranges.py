"""Choosing each activation's int8 range: a wide one rounds coarsely, and a narrow one clips."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from ..models import Student
from ..utils.progress import track
from .activation_gains import REACH, SMOOTH_ACTIVATIONS, Ungain
from .graph import INPUT, LayerGraph
from .sensitivity import outputs_and_gradients, squared_gradient
from .simulation import KEEPS_RANGE, Range, grid, int8_layers, rounded_tensors

SHARES = (1.0, 0.85, 0.7, 0.58, 0.48, 0.4, 0.32, 0.25)  # candidates, as shares of the extremes seen
POOLED_ROOM = 1.5  # a pooled tensor shows one value a photo, so other photos soon go beyond those seen
FLOAT_SILU_REACH = 11.0  # in float, no rounding hides what is left of its tail
CLIPPING_COST = 4.0  # clipping is rare and large, so a sample understates it


@torch.no_grad()
def choose_ranges(student: Student, graph: LayerGraph, batches: Sequence[Tensor]) -> dict[str, Range]:
    """For each tensor that int8 rounds, the range that disturbs the final prediction least on `batches` of pixels."""
    int8, rounded = int8_layers(graph), rounded_tensors(graph)
    limits = {name: found for name in rounded if (found := _limits(graph, name, int8))}
    extremes: dict[str, Range] = defaultdict(lambda: (0.0, 0.0))
    for pixels in batches:
        for name, value in graph.outputs(student.normalise(pixels)).items():
            floor, ceiling = limits.get(name, (-math.inf, math.inf))
            value = _with_room(value)
            if isinstance(floor, Tensor):  # one for each channel
                low, high = value.amin(dim=(0, 2, 3), keepdim=True).maximum(floor).min().item(), value.amax().item()
            else:
                low, high = max(floor, value.amin().item()), min(ceiling, value.amax().item())
            extremes[name] = (min(extremes[name][0], low), max(extremes[name][1], high))

    gates = {layer.name for layer in graph if layer.kind in ("sigmoid", "hardsigmoid")}
    candidates = {name: _candidates(*extremes[name], keep_low=name in limits) for name in rounded - gates}
    cost = {name: torch.zeros(len(SHARES)) for name in candidates}
    for pixels in track(batches, "Choosing int8 ranges", len(batches)):
        for name, (value, gradient) in outputs_and_gradients(student, graph, student.normalise(pixels)).items():
            if name in candidates:
                cost[name] += _costs(_with_room(value), gradient, candidates[name])

    ranges: dict[str, Range] = {}
    for layer in graph:
        if layer.name == INPUT:
            black, white = student.rescale(torch.tensor([0, 255]).view(2, 1, 1, 1))
            ranges[INPUT] = (black.min().item(), white.max().item())
        elif layer.kind in KEEPS_RANGE and (layer.name in int8 or layer.inputs == [INPUT]):
            ranges[layer.name] = ranges[layer.inputs[0]]
        elif layer.name in rounded:
            ranges[layer.name] = (
                (0.0, 1.0) if layer.name in gates else candidates[layer.name][int(cost[layer.name].argmin())]
            )
    return ranges


def _with_room(value: Tensor) -> Tensor:
    return POOLED_ROOM * value if value.shape[2:] == (1, 1) else value


def _limits(graph: LayerGraph, name: str, int8: frozenset[str]) -> tuple[float | Tensor, float] | None:
    """For a tensor that only a smooth activation reads: the values beyond which nothing changes any more."""
    match [layer for layer in graph if name in layer.inputs]:
        case [Ungain() as ungain, _]:
            return ungain.floor, math.inf
        case [reader] if reader.kind == "silu" and reader.name not in int8:
            return -FLOAT_SILU_REACH, math.inf
        case [reader] if reader.kind in REACH:
            return -REACH[reader.kind], math.inf if reader.kind in SMOOTH_ACTIVATIONS else REACH[reader.kind]
    return None


def _candidates(low: float, high: float, keep_low: bool) -> list[Range]:
    """Widest first. A short negative side, such as SiLU's, is crowded and cheap to keep."""
    if keep_low:  # the grid may shift by half a step, and all that is clipped must still land where nothing changes
        return [(low - (share * high - low) / 500, share * high) for share in SHARES]
    return [(low if -low < SHARES[-1] * high else share * low, share * high) for share in SHARES]


def _costs(value: Tensor, gradient: Tensor, candidates: list[Range]) -> Tensor:
    """The squared change in log-odds, summed over photos, that each range would cause."""
    # A row for each photo, in the order in which a channels-last map lies in memory.
    value, gradient = (each.movedim(min(1, each.ndim - 1), -1).reshape(len(each), -1) for each in (value, gradient))
    clipping = [
        sum(row.dot(g) ** 2 for row, g in zip(value.clamp(*bounds).sub_(value), gradient, strict=True))
        for bounds in candidates
    ]
    steps = torch.tensor([grid(bounds)[0] for bounds in candidates])
    return CLIPPING_COST * torch.tensor(clipping) + squared_gradient(value, gradient).sum() * steps**2 / 12
