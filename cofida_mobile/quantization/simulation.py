"""Which layers run in int8, and what that does to their values."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .graph import Compute, LayerGraph
from .layers import Layer, WeightedLayer

Range = tuple[float, float]

# What both runtimes can do in int8 between two weighted layers.
KEEPS_RANGE = frozenset({"pad", "max_pool2d"})
_WEIGHTLESS = KEEPS_RANGE | {
    "add", "mul", "cat", "mean", "adaptive_avg_pool2d",
    "relu", "relu6", "hardtanh", "silu", "sigmoid", "hardswish", "hardsigmoid",
}  # fmt: skip


@dataclass(frozen=True)
class Int8Plan:
    layers: frozenset[str]  # those that run in int8
    ranges: Mapping[str, Range]  # empty: only the weights are int8

    @classmethod
    def of(cls, graph: LayerGraph, ranges: Mapping[str, Range], fallback: Collection[str] = ()) -> Int8Plan:
        return cls(int8_layers(graph, fallback), ranges)

    def symmetric(self) -> Int8Plan:
        """With a zero point of 0 throughout. A tensor with no negative values has one already, as uint8."""
        reaches = {name: max(-low, high) for name, (low, high) in self.ranges.items() if grid((low, high))[1] > -128}
        return Int8Plan(self.layers, {**self.ranges, **{name: (-128 / 127 * r, r) for name, r in reaches.items()}})

    def compute(
        self,
        round_activation: Callable[[Tensor, Range], Tensor],
        rounding_of: Callable[[WeightedLayer], Callable[[Tensor], Tensor]],
    ) -> Compute:
        """For `LayerGraph.forward`: round what goes into an int8 layer and what comes out of it."""

        def run(layer: Layer, inputs: list[Any]) -> Tensor:
            return layer(inputs, rounding_of(layer)) if isinstance(layer, WeightedLayer) else layer(inputs)

        def compute(layer: Layer, inputs: list[Any]) -> Any:
            if layer.name not in self.layers:
                return layer(inputs)
            if not self.ranges:
                return run(layer, inputs)
            inputs = [
                value if producer in self.layers else round_activation(value, self.ranges[producer])
                for producer, value in zip(layer.inputs, inputs, strict=True)
            ]
            return round_activation(run(layer, inputs), self.ranges[layer.name])

        return compute

    def simulate(self, graph: LayerGraph, x: Tensor) -> Tensor:
        return graph(x, self.compute(round_activation, lambda _: round_weight))


def int8_layers(graph: LayerGraph, fallback: Collection[str] = ()) -> frozenset[str]:
    """The weighted layers that are not in `fallback`, and the weightless operations between two such layers."""
    feeds_int8: set[str] = set()
    for layer in reversed(list(graph)):
        if layer.name not in fallback if isinstance(layer, WeightedLayer) else layer.name in feeds_int8:
            feeds_int8.update(layer.inputs)
    chosen: set[str] = set()
    for layer in graph:
        if isinstance(layer, WeightedLayer):
            if layer.name not in fallback:
                chosen.add(layer.name)
        elif layer.kind in _WEIGHTLESS and layer.name in feeds_int8 and chosen.issuperset(layer.inputs or [""]):
            chosen.add(layer.name)
    return frozenset(chosen)


def rounded_tensors(graph: LayerGraph) -> frozenset[str]:
    """Those that need a range: what goes into an int8 layer, and what comes out."""
    int8 = int8_layers(graph)
    return int8 | {producer for layer in graph if layer.name in int8 for producer in layer.inputs}


def grid(bounds: Range) -> tuple[float, int]:
    """Scale and zero point of the 256 values over a range, which is widened to hold an exact zero."""
    low, high = min(bounds[0], 0.0), max(bounds[1], 0.0)
    scale = max(high - low, 1e-4) / 255
    return scale, round(-128 - low / scale)


def round_activation(x: Tensor, bounds: Range) -> Tensor:
    scale, zero = grid(bounds)
    clipped = torch.nn.functional.hardtanh(x, (-128 - zero) * scale, (127 - zero) * scale)
    return _Round.apply(clipped, scale)


def weight_steps(weight: Tensor) -> Tensor:
    """Symmetric, with a scale for each output channel. Folding a BatchNorm in leaves the grid points as they are."""
    largest = weight.detach().abs().amax(dim=tuple(range(1, weight.ndim)), keepdim=True)
    return largest.clamp(min=1e-30) / 127


def round_weight(weight: Tensor) -> Tensor:
    return _Round.apply(weight, weight_steps(weight))


class _Round(torch.autograd.Function):
    """Rounds to a multiple of `step`, and lets the gradient straight through."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, step: Tensor | float) -> Tensor:
        return (x / step).round_().mul_(step)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None
