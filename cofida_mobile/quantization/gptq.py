"""GPTQ (Frantar et al. 2023): round weights to the int8 grid so that each layer's output moves least.

Rounding each weight to its nearest step lets the errors add up wherever inputs move together, as neighbouring
pixels do. Here the weights not yet rounded make up for those that are, and the bias takes up the mean error.
"""

from collections.abc import Sequence
from operator import iadd
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..inference.sharding import on_each_batch
from .graph import LayerGraph
from .layers import Layer, WeightedLayer
from .simulation import weight_steps

HESSIAN_DAMPENING = 0.01  # and more for a layer with many inputs and few places to measure them at
_PATCHES = 256  # of each photo
_BLOCK = 64


@torch.no_grad()
def gptq_round(graph: LayerGraph, batches: Sequence[Tensor]) -> None:
    """`batches` are normalised images."""
    frozen = graph.frozen()

    def sums_of(images: Tensor) -> list[tuple[int, Tensor, Tensor]]:
        sums = []

        def record(layer: Layer, inputs: list[Any]) -> Any:
            if isinstance(layer, WeightedLayer):
                x = _patches(layer, inputs[0])
                sums.append((x.shape[2], x.sum(dim=2), x @ x.mT))
            return layer(inputs)

        frozen(images, record)
        return sums

    totals: list[Any] = [(0, 0, 0)] * len(graph.weighted)
    for sums in on_each_batch(sums_of, batches, "GPTQ rounding"):
        totals = [tuple(map(iadd, so_far, more, strict=True)) for so_far, more in zip(totals, sums, strict=True)]
    for layer, (count, total, products) in zip(graph.weighted, totals, strict=True):
        mean, hessian = total.double() / count, products.double() / count
        if layer.norm or layer.bias is not None:
            hessian -= mean[:, :, None] * mean[:, None]
        weight = layer.weight.reshape(len(mean), -1, mean.shape[1])  # groups × outputs × inputs
        steps = weight_steps(layer.weight).view(len(mean), -1, 1)
        rounded = steps * _whole_steps(weight / steps, hessian, HESSIAN_DAMPENING + weight.shape[2] / count)
        shift = ((rounded - weight) @ mean[:, :, None].float()).flatten()
        if layer.norm:
            layer.norm.shift.sub_(layer.norm.scale() * shift)
        elif layer.bias is not None:
            layer.bias.sub_(shift)
        layer.weight.copy_(rounded.view(layer.weight.shape))


def _patches(layer: WeightedLayer, x: Tensor) -> Tensor:
    """What each output is a weighted sum of, at some of its places: groups × inputs × places."""
    if layer.kind == "linear":
        return x.flatten(0, -2).T[None]
    stride, padding, dilation, groups = layer.arguments
    apart = max(1, round((x.shape[2] * x.shape[3] / stride[0] / stride[1] / _PATCHES) ** 0.5))
    x = F.pad(x, (padding[1], padding[1], padding[0], padding[0])) if any(padding) else x
    for axis, side in enumerate(layer.weight.shape[2:]):  # as views: `F.unfold` would copy the whole map first
        x = x.unfold(2 + axis, dilation[axis] * (side - 1) + 1, apart * stride[axis])[..., :: dilation[axis]]
    return x.permute(1, 4, 5, 0, 2, 3).reshape(groups, layer.weight[0].numel(), -1)


def _whole_steps(values: Tensor, hessian: Tensor, dampening: float) -> Tensor:
    """Groups × outputs × inputs, in steps. The largest of each row stays at ±127, since it defines the step."""
    largest = values.abs() == values.abs().amax(dim=2, keepdim=True)
    low, high = torch.where(largest, values.round(), -127), torch.where(largest, values.round(), 127)
    scale = hessian.diagonal(dim1=1, dim2=2).mean(dim=1).clamp(min=1e-12)[:, None, None]
    dampened = hessian / scale + dampening * torch.eye(hessian.shape[1])
    inverse_factor = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(dampened)), upper=True)
    inverse_factor = (inverse_factor / inverse_factor.diagonal(dim1=1, dim2=2)[:, :, None]).float()
    values = values.clone()
    for start in range(0, values.shape[2], _BLOCK):
        block, errors = slice(start, start + _BLOCK), []
        for column in range(values.shape[2])[block]:
            whole = values[:, :, column].round().clamp(low[:, :, column], high[:, :, column])
            errors.append(values[:, :, column] - whole)
            values[:, :, column : block.stop] -= (
                errors[-1][:, :, None] * inverse_factor[:, None, column, column : block.stop]
            )
        values[:, :, block.stop :] -= torch.stack(errors, dim=2) @ inverse_factor[:, block, block.stop :]
    return values.round()
