"""A layer is what a phone's runtime computes between two roundings: a convolution, its BatchNorm and its ReLU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map


@dataclass(frozen=True)
class Slot:
    """Stands for one of a layer's inputs among its operation's arguments."""

    index: int


class Layer(nn.Module):
    def __init__(self, name: str, kind: str, inputs: list[str], operation: Callable, arguments: Any) -> None:
        super().__init__()
        self.name, self.kind, self.inputs = name, kind, inputs
        self.operation, self.arguments = operation, arguments
        self.ceiling: float | None = None  # of the fused activation: infinite for ReLU, 6 for ReLU6

    def forward(self, inputs: Sequence[Any]) -> Any:
        args, kwargs = tree_map(lambda item: inputs[item.index] if isinstance(item, Slot) else item, self.arguments)
        return self.activate(self.operation(*args, **kwargs))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`to` also moves what the trace holds as constants. Parameters among them move with their network."""

        def moved(item: Any) -> Any:
            if isinstance(item, torch.device):
                return fn(torch.empty(0, device=item)).device
            return fn(item) if isinstance(item, Tensor) and not isinstance(item, nn.Parameter) else item

        self.arguments = tree_map(moved, self.arguments)
        return super()._apply(fn, recurse)

    def activate(self, x: Tensor) -> Tensor:
        if self.ceiling is None:
            return x
        return x.relu() if self.ceiling == torch.inf else nn.functional.relu6(x)


class Norm(nn.Module):
    """A BatchNorm at inference. Its tensors are the network's own, and not copies."""

    mean: Tensor
    variance: Tensor

    def __init__(self, gain: nn.Parameter, shift: nn.Parameter, mean: Tensor, variance: Tensor, eps: float) -> None:
        super().__init__()
        self.gain, self.shift, self.eps = gain, shift, eps
        self.register_buffer("mean", mean)
        self.register_buffer("variance", variance)

    def scale(self) -> Tensor:
        return self.gain * (self.variance + self.eps).rsqrt()


class WeightedLayer(Layer):
    """A convolution or a linear layer. Changing its weights changes the network that it was traced from."""

    def __init__(
        self, name: str, kind: str, producer: str, weight: nn.Parameter, bias: nn.Parameter | None, options: tuple
    ) -> None:
        super().__init__(name, kind, [producer], torch.conv2d if kind == "conv2d" else nn.functional.linear, options)
        self.weight, self.bias = weight, bias
        self.norm: Norm | None = None

    def folded(self) -> tuple[Tensor, Tensor | None]:
        """Weight and bias with the BatchNorm folded in."""
        if (norm := self.norm) is None:
            return self.weight, self.bias
        scale = norm.scale()
        offset = -norm.mean if self.bias is None else self.bias - norm.mean
        return self.weight * scale[:, None, None, None], norm.shift + scale * offset

    def forward(self, inputs: Sequence[Any], rounding: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        weight, bias = self.folded()
        return self.activate(self.operation(inputs[0], rounding(weight) if rounding else weight, bias, *self.arguments))

    @torch.no_grad()
    def freeze(self) -> None:
        """Fold for good, into constants of its own. The network keeps its weights."""
        weight, bias = self.folded()
        self.weight = nn.Parameter(weight.clone(memory_format=torch.contiguous_format), requires_grad=False)
        self.bias = None if bias is None else nn.Parameter(bias.clone(), requires_grad=False)
        self.norm = None
