"""Carrying a channel gain through SiLU and hard-swish, which do not commute with it.

Both are x·gate(x). Given g·x, the gate reads it divided by g, and the product is g times the activation. That costs
one more multiplication at run time, and exists only in the graph: the network it came from cannot express it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .graph import LayerGraph
from .layers import Layer, Slot

SMOOTH_ACTIVATIONS = {"silu": torch.ops.aten.sigmoid.default, "hardswish": torch.ops.aten.hardsigmoid.default}
# Beyond ± this, each is flat or a straight line, to within half a step.
REACH = {"hardswish": 3.0, "hardsigmoid": 3.0, "silu": 6.5, "sigmoid": 6.5}


class Ungain(Layer):
    factors: Tensor

    def __init__(self, name: str, producer: str, gain: Tensor, reach: float) -> None:
        super().__init__(name, "mul", [producer], torch.mul, None)
        self.register_buffer("factors", 1 / gain.view(1, -1, 1, 1))
        self.floor = -reach / self.factors  # of its input, below which the activation gives zero

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return inputs[0] * self.factors


def storable(gain: Tensor) -> Tensor:
    """The nearest gains whose inverses lie on an int8 grid, as TFLite will store them."""
    least = gain.min()
    return 255 * least / (255 * least / gain).round().clamp(min=1)


def carry_gain_through(graph: LayerGraph, activation: Layer, gain: Tensor) -> None:
    (producer,), name, gate = activation.inputs, activation.name, SMOOTH_ACTIVATIONS[activation.kind]
    graph.replace(
        activation,
        Ungain(f"{name}.level", producer, gain, REACH[activation.kind]),
        Layer(f"{name}.gate", gate.__name__.partition(".")[0], [f"{name}.level"], gate, ((Slot(0),), {})),
        Layer(name, "mul", [producer, f"{name}.gate"], torch.ops.aten.mul.Tensor, ((Slot(0), Slot(1)), {})),
    )
