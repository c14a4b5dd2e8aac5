"""How much each rounding moves the model's prediction, to first order: one backward pass measures all layers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..inference.sharding import on_each_batch
from ..models import Student
from .activation_gains import SMOOTH_ACTIVATIONS
from .graph import LayerGraph
from .layers import WeightedLayer
from .simulation import Range, round_activation, round_weight, rounded_tensors


def log_odds(student: Student, logits: Tensor) -> Tensor:
    """Of the positive classes against the rest, after calibration."""
    logits = student.calibrated_logits(logits)
    positive = student.description.task.positive_indices
    rest = [index for index in range(logits.shape[1]) if index not in positive]
    return logits[:, positive].logsumexp(dim=1) - logits[:, rest].logsumexp(dim=1)


def outputs_and_gradients(student: Student, graph: LayerGraph, x: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """For each layer that depends on the image: its output, and the log-odds' gradient with respect to it."""
    with torch.enable_grad():
        outputs = graph.outputs(x.clone().requires_grad_())
        total = log_odds(student, student.head(outputs[graph.output]).logits).sum()
    live = {name: value for name, value in outputs.items() if value.requires_grad}
    gradients = torch.autograd.grad(total, list(live.values()), materialize_grads=True)
    return {name: (value.detach(), gradient) for (name, value), gradient in zip(live.items(), gradients, strict=True)}


def squared_gradient(value: Tensor, gradient: Tensor) -> Tensor:
    """What rounding noise of unit variance does to the log-odds, for each value. A zero is exact, and takes none."""
    return value.sign().mul_(gradient).square_()


def effect(change: Tensor, gradient: Tensor) -> Tensor:
    """The sum over photos of the squared change in log-odds. Dimension 0 runs over photos or their windows."""
    return (change * gradient).sum(dim=tuple(range(1, change.ndim))).square().sum()


@torch.no_grad()
def measure_sensitivity(
    student: Student, graph: LayerGraph, rounded: LayerGraph, ranges: Mapping[str, Range], batches: Sequence[Tensor]
) -> dict[frozenset[str], float]:
    """The `effect` of int8, by the weighted layers that must all stay in float to avoid it.

    `rounded` is the graph with the weights that its int8 layers would have.
    """
    tensors = rounded_tensors(graph) & ranges.keys()
    responsible = _responsible_layers(graph)
    activations = {layer.inputs[0]: layer for layer in graph if layer.kind in SMOOTH_ACTIVATIONS}

    def effects_of(x: Tensor) -> list[tuple[frozenset[str], float]]:
        seen, effects = outputs_and_gradients(student, graph, x), []
        for name in sorted(tensors & seen.keys()):
            changed = round_activation(seen[name][0], ranges[name])
            # An activation's flat tail has no gradient, so the change is followed through it.
            value, gradient = seen[activations[name].name if name in activations else name]
            changed = activations[name]([changed]) if name in activations else changed
            effects.append((responsible[name], effect(changed - value, gradient).item()))
        for layer in rounded.weighted:
            if layer.inputs[0] in seen:
                value, gradient = seen[layer.name]
                change = layer([seen[layer.inputs[0]][0]], round_weight) - value
                effects.append((frozenset({layer.name}), effect(change, gradient).item()))
        return effects

    sensitivity: dict[frozenset[str], float] = defaultdict(float)
    for effects in on_each_batch(effects_of, batches, "Measuring layer sensitivity"):
        for layers, amount in effects:
            sensitivity[layers] += amount
    return sensitivity


def _responsible_layers(graph: LayerGraph) -> dict[str, frozenset[str]]:
    """A tensor is rounded for any int8 layer that reads it, and wherever the layer before hands it on in int8."""
    responsible, maker = {}, []
    for layer in graph:
        readers = [reader for reader in graph if layer.name in reader.inputs]
        weighted = [reader.name for reader in readers if isinstance(reader, WeightedLayer)]
        if isinstance(layer, WeightedLayer):
            maker = [layer.name]
        handed_on = isinstance(layer, WeightedLayer) or len(weighted) < len(readers)
        responsible[layer.name] = frozenset(weighted + (maker if handed_on else []))
    return responsible
