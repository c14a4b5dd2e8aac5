"""Choosing each activation's int8 range: a wide one rounds coarsely, and a narrow one clips."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..inference.sharding import on_each_batch
from ..models import Student
from .activation_gains import REACH, SMOOTH_ACTIVATIONS, Ungain
from .graph import INPUT, LayerGraph
from .layers import Layer
from .sensitivity import outputs_and_gradients, squared_gradient
from .simulation import KEEPS_RANGE, Range, grid, int8_layers, rounded_tensors

SHARES = (1.0, 0.85, 0.7, 0.58, 0.48, 0.4, 0.32, 0.25)  # candidates, as shares of the extremes seen
POOLED_ROOM = 1.5  # a pooled tensor shows one value a photo, so other photos soon go beyond those seen
FLOAT_SILU_REACH = 11.0  # in float, no rounding hides what is left of its tail
GATE_RANGES = {"sigmoid": (0.0, 255 / 256), "hardsigmoid": (0.0, 1.0)}
CLIPPING_COST = 4.0  # clipping is rare and large, so a sample understates it

Limits = tuple[float | Tensor, float]
_NO_LIMITS = (-math.inf, math.inf)


@torch.no_grad()
def choose_ranges(student: Student, graph: LayerGraph, batches: Sequence[Tensor]) -> dict[str, Range]:
    """For each tensor that int8 rounds, the range that disturbs the final prediction least on `batches` of pixels."""
    graph, int8 = graph.frozen(), int8_layers(graph)
    tensors = rounded_tensors(graph)
    rounded = [layer for layer in graph if layer.name in tensors]
    ranges = _known_ranges(student, graph)
    inherited = {
        layer.name: layer.inputs[0]
        for layer in rounded
        if layer.kind in KEEPS_RANGE and (layer.name in int8 or layer.inputs == [INPUT])
    }
    names = [layer.name for layer in rounded if layer.name not in ranges and layer.name not in inherited]
    limits = {name: found for name in names if (found := _limits(graph, name, int8))}
    extremes = _measure_extremes(student, graph, {name: limits.get(name, _NO_LIMITS) for name in names}, batches)
    candidates = {name: _candidates(*extremes[name], keep_low=name in limits) for name in names}

    def costs_of(pixels: Tensor) -> Tensor:
        seen, costs = outputs_and_gradients(student, graph, student.normalise(pixels)), []
        for name in names:
            costs.append(_costs(*seen[name], candidates[name], len(batches)) if name in seen else [0] * len(SHARES))
        return torch.tensor(costs).view(-1, len(SHARES))

    cheapest = torch.stack(list(on_each_batch(costs_of, batches, "Choosing int8 ranges"))).sum(dim=0).argmin(dim=1)
    ranges |= {name: candidates[name][index] for name, index in zip(names, cheapest.tolist(), strict=True)}
    for name, producer in inherited.items():
        ranges[name] = ranges[producer]
    return {layer.name: ranges[layer.name] for layer in rounded}


def _known_ranges(student: Student, graph: LayerGraph) -> dict[str, Range]:
    """The image's and the gates'. They are what TFLite uses, or else a simulation would mistake its mean error."""
    black, white = student.rescale(torch.tensor([0, 255]).view(2, 1, 1, 1))
    ranges = {INPUT: (black.min().item(), white.max().item())}
    for layer in graph:
        if layer.kind in GATE_RANGES:
            ranges[layer.name] = GATE_RANGES[layer.kind]
        elif [reader.kind for reader in graph if layer.name in reader.inputs] == ["hardsigmoid"]:
            ranges[layer.name] = (-128 / 127 * REACH["hardsigmoid"], REACH["hardsigmoid"])
    return ranges


def _measure_extremes(
    student: Student, graph: LayerGraph, limits: Mapping[str, Limits], batches: Sequence[Tensor]
) -> dict[str, Range]:
    def in_batch(pixels: Tensor) -> dict[str, Range]:
        found = {}

        def record(layer: Layer, inputs: list[Any]) -> Any:
            value = layer(inputs)
            if layer.name in limits:
                found[layer.name] = _extremes(_with_room(value), *limits[layer.name])
            return value

        graph(student.normalise(pixels), record)
        return found

    extremes = dict.fromkeys(limits, (0.0, 0.0))
    for found in on_each_batch(in_batch, batches, "Measuring activations"):
        for name, (low, high) in found.items():
            extremes[name] = (min(extremes[name][0], low), max(extremes[name][1], high))
    return extremes


def _extremes(value: Tensor, floor: float | Tensor, ceiling: float) -> Range:
    if isinstance(floor, Tensor):  # one for each channel
        return value.amin(dim=(0, 2, 3), keepdim=True).maximum(floor).min().item(), value.amax().item()
    return max(floor, value.amin().item()), min(ceiling, value.amax().item())


def _with_room(value: Tensor) -> Tensor:
    return POOLED_ROOM * value if value.shape[2:] == (1, 1) else value


def _limits(graph: LayerGraph, name: str, int8: frozenset[str]) -> Limits | None:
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


def _costs(value: Tensor, gradient: Tensor, candidates: list[Range], batches: int) -> list[float]:
    """The squared change in log-odds, summed over photos, that each range would cause in one of so many batches."""
    # A row for each photo, in the order in which a channels-last map lies in memory.
    value, gradient = (
        each.movedim(min(1, each.ndim - 1), -1).reshape(len(each), -1) for each in (_with_room(value), gradient)
    )
    lowest, highest = value.amin().item(), value.amax().item()

    @cache
    def clipping(low: float, high: float) -> float:
        if (low, high) == (lowest, highest):
            return 0.0
        changes = value.clamp(low, high).sub_(value)
        return CLIPPING_COST * sum(row.dot(g).item() ** 2 for row, g in zip(changes, gradient, strict=True))

    noise, costs = squared_gradient(value, gradient).sum().item() / 12, list[float]()
    for low, high in candidates:
        costs.append(clipping(max(low, lowest), min(high, highest)) + noise * grid((low, high))[0] ** 2)
        if costs[-1] > batches * costs[0]:  # all the batches would not make up for this, and narrower ranges clip more
            break
    return costs + costs[-1:] * (len(candidates) - len(costs))
