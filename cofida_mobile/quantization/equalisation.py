"""Rescale channels so that int8 spends its steps where they matter. The float predictions do not change.

A tensor has one scale for all channels, so a quiet channel beside a loud one gets few of the 256 steps.
Multiplying it in the layer that makes it, and dividing in the layers that read it, costs nothing at run time
(after Nagel et al. 2019, "Data-free quantization", but weighted by each channel's effect on the prediction).
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from ..description import ActivationGains
from ..errors import InputError
from ..inference.sharding import on_each_batch
from ..models import Student
from ..utils.lbfgs import minimise
from .activation_gains import REACH, SMOOTH_ACTIVATIONS, carry_gain_through, storable
from .graph import LayerGraph
from .layers import Layer, WeightedLayer
from .sensitivity import effect, outputs_and_gradients, squared_gradient
from .simulation import KEEPS_RANGE, round_activation

MAX_GAIN = 16.0  # a nearly dead channel may wake on other photos
SPARED_NOISE = 0.05  # how much more noise than with every activation gain is accepted, for speed
_SMOOTH_MAX = 24  # the power of the norm that stands in for a maximum


@dataclass(eq=False)
class _Group:
    """Layers whose outputs must share their gains, as residual sums do, and the convolutions that read them."""

    members: list[Layer]
    readers: list[WeightedLayer]

    @property
    def smooth(self) -> list[Layer]:
        return [member for member in self.members if member.kind in SMOOTH_ACTIVATIONS]

    @torch.no_grad()
    def scale(self, gain: Tensor) -> None:
        for layer in self.members:
            if isinstance(layer, WeightedLayer):
                _scale_output(layer, gain)
        for layer in self.readers:
            _scale_input(layer, 1 / gain)


class _Channels(NamedTuple):
    """What some photos show of one tensor."""

    peaks: Tensor
    squared_gradients: Tensor
    sensitivity: float  # to rounding with no gain. Only measured beside a smooth activation
    size: int

    def merged(self, other: _Channels) -> _Channels:
        return _Channels(
            self.peaks.maximum(other.peaks),
            self.squared_gradients + other.squared_gradients,
            self.sensitivity + other.sensitivity,
            self.size,
        )


@torch.no_grad()
def equalise(student: Student, graph: LayerGraph, batches: Sequence[Tensor]) -> ActivationGains:
    """Cross-layer equalisation. Applies the free gains, and returns those that cross SiLU or hard-swish."""
    groups = _scalable_groups(graph)
    measured = _measure(student, graph.frozen(), groups, batches) if groups else {}
    gains, savings, least_noise = {}, {}, 0.0
    for group in groups:
        members = [measured[member.name] for member in group.members]
        peak, squares = torch.stack([m.peaks for m in members]), torch.stack([m.squared_gradients for m in members])
        gains[group] = storable(_best_gain(peak, squares)) if group.smooth else _best_gain(peak, squares)
        if group.smooth:
            left = _noise(peak * gains[group], squares / gains[group] ** 2) / max(_noise(peak, squares), 1e-30)
            without = sum(member.sensitivity for member in members)
            savings[group], least_noise = (1 - left) * without, least_noise + left * without
    # These gains cost time, so groups that save least for their size are left as they are. XNNPACK takes no int8
    # hard-swish, but it does take its gate, which is then the quicker of the two.
    spare = SPARED_NOISE * least_noise
    for group in sorted(savings, key=lambda group: savings[group] / measured[group.smooth[0].name].size):
        if savings[group] <= spare and group.smooth[0].kind != "hardswish":
            spare -= max(0, savings[group])
            del gains[group]

    for group, gain in gains.items():
        if not group.smooth:
            group.scale(gain)
    return {group.smooth[0].name: tuple(gain.tolist()) for group, gain in gains.items() if group.smooth}


@contextmanager
def with_activation_gains(graph: LayerGraph, activation_gains: ActivationGains) -> Iterator[LayerGraph]:
    """Apply them. The network shares the graph's weights but cannot express them, so they are undone afterwards."""
    groups = {group.smooth[0].name: group for group in _scalable_groups(graph) if group.smooth}
    if unknown := activation_gains.keys() - groups.keys():
        raise InputError(f"the model states gains for {min(unknown)}, which its backbone lacks")
    gains = {groups[name]: torch.tensor(gain) for name, gain in activation_gains.items()}
    for group, gain in gains.items():
        group.scale(gain)
        for layer in group.smooth:
            carry_gain_through(graph, layer, gain)
    yield graph
    for group, gain in gains.items():
        group.scale(1 / gain)


def _measure(
    student: Student, graph: LayerGraph, groups: Sequence[_Group], batches: Sequence[Tensor]
) -> dict[str, _Channels]:
    beside_smooth = {member.name: bool(group.smooth) for group in groups for member in group.members}
    floors = {layer.inputs[0]: -REACH[layer.kind] for group in groups for layer in group.smooth}

    def channels_of(name: str, value: Tensor, gradient: Tensor) -> _Channels:
        squares = squared_gradient(value, gradient).sum(dim=(0, 2, 3))
        value = value.clamp(min=floors[name]) if name in floors else value
        peaks = value.amax(dim=(0, 2, 3)).maximum(-value.amin(dim=(0, 2, 3)))
        return _Channels(peaks, squares, _sensitivity(value, gradient) if beside_smooth[name] else 0, value[0].numel())

    def in_batch(pixels: Tensor) -> list[_Channels]:
        seen = outputs_and_gradients(student, graph, student.normalise(pixels))
        return [channels_of(name, *seen[name]) for name in beside_smooth]

    parts = on_each_batch(in_batch, batches, "Equalising channels")
    return dict(
        zip(beside_smooth, reduce(lambda a, b: list(map(_Channels.merged, a, b, strict=True)), parts), strict=True)
    )


def _sensitivity(value: Tensor, gradient: Tensor) -> float:
    """Measured, because SiLU's small values all round the same way, which a model of noise would miss."""
    error = round_activation(value, (value.amin().item(), value.amax().item())) - value
    return effect(error, gradient).square().sum().item()


def _noise(peaks: Tensor, squared_gradients: Tensor) -> float:
    return float(peaks.amax(dim=1).square() @ squared_gradients.sum(dim=1))


def _best_gain(peaks: Tensor, squared_gradients: Tensor) -> Tensor:
    """The channel gains under which rounding moves the prediction least. Both arguments are tensors × channels.

    A tensor's step follows its loudest channel, and a channel's noise counts by its squared gradient. The problem is
    convex in the logarithm of the gains.
    """
    log_peaks, log_squared_gradients = ((values.double() + 1e-30).log() for values in (peaks, squared_gradients))
    free = torch.zeros(peaks.shape[1], dtype=torch.float64, requires_grad=True)

    def log_gain() -> Tensor:
        return math.log(MAX_GAIN) * free.tanh()

    def log_noise() -> Tensor:
        log_steps = (_SMOOTH_MAX * (log_peaks + log_gain())).logsumexp(dim=1, keepdim=True) / _SMOOTH_MAX
        # The penalty leaves alone the channels that make no difference.
        return (log_squared_gradients + 2 * (log_steps - log_gain())).logsumexp(
            dim=(0, 1)
        ) + 0.02 * free.square().mean()

    minimise(log_noise, [free], steps=60, history=10)
    return log_gain().exp().float()


def _scalable_groups(graph: LayerGraph) -> list[_Group]:
    kinds = {layer.name: layer.kind for layer in graph}
    carried = {layer: _carried(layer, kinds) for layer in graph}
    group_of: dict[str, list[Layer]] = {}
    for layer in graph:
        merged = [layer, *dict.fromkeys(member for producer in carried[layer] for member in group_of[producer])]
        group_of.update({member.name: merged for member in merged})
    groups = []
    for members in {id(group): group for group in group_of.values()}.values():
        names = {member.name for member in members}
        readers = [layer for layer in graph if names & set(layer.inputs) - set(carried[layer])]
        # ReLU commutes with a positive gain; ReLU6 does not.
        linear = all((_is_convolution(m) or carried[m]) and m.ceiling in (None, torch.inf) for m in members)
        if linear and all(map(_is_convolution, readers)) and graph.output not in names:
            groups.append(_Group(members, readers))  # type: ignore[arg-type]
    return groups


def _is_convolution(layer: Layer) -> bool:
    return isinstance(layer, WeightedLayer) and layer.kind == "conv2d"


def _carried(layer: Layer, kinds: dict[str, str]) -> list[str]:
    """The inputs whose gain the layer passes on."""
    if layer.kind == "mul":  # squeeze-and-excite
        values = [producer for producer in layer.inputs if kinds[producer] not in ("sigmoid", "hardsigmoid")]
        return values if (len(values), len(layer.inputs)) == (1, 2) else []
    pools = layer.kind == "adaptive_avg_pool2d" or (layer.kind == "mean" and _over_space(layer))
    passes = pools or layer.kind in KEEPS_RANGE or layer.kind in SMOOTH_ACTIVATIONS
    return layer.inputs if passes or (layer.kind == "add" and len(layer.inputs) == 2) else []


def _over_space(mean: Layer) -> bool:
    return list(mean.arguments[0][1:]) in ([[2, 3], True], [[-2, -1], True])


def _scale_output(layer: WeightedLayer, gain: Tensor) -> None:
    for tensor in (layer.norm.gain, layer.norm.shift) if layer.norm else (layer.weight, layer.bias):
        if tensor is not None:
            tensor.mul_(gain.view(-1, *[1] * (tensor.ndim - 1)))


def _scale_input(layer: WeightedLayer, gain: Tensor) -> None:
    outputs, per_group = layer.weight.shape[:2]
    by_group = gain.view(-1, per_group)
    layer.weight.mul_(by_group.repeat_interleave(outputs // len(by_group), dim=0)[:, :, None, None])
