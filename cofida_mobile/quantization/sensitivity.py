"""How much each rounding moves the model's prediction: one backward pass measures all layers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..inference.sharding import on_each_batch
from ..models import Student
from .activation_gains import SMOOTH_ACTIVATIONS
from .graph import Compute, LayerGraph, as_it_is
from .layers import Layer, WeightedLayer
from .simulation import Range, round_activation, round_weight, rounded_tensors


def log_odds(student: Student, logits: Tensor) -> Tensor:
    """Of the positive classes against the rest, after calibration."""
    logits = student.calibrated_logits(logits)
    positive = student.description.task.positive_indices
    rest = [index for index in range(logits.shape[1]) if index not in positive]
    return logits[:, positive].logsumexp(dim=1) - logits[:, rest].logsumexp(dim=1)


def outputs_and_gradients(
    student: Student, graph: LayerGraph, x: Tensor, compute: Compute = as_it_is
) -> dict[str, tuple[Tensor, Tensor]]:
    """For each layer that depends on the image: its output, and the log-odds' gradient with respect to it."""
    with torch.enable_grad():
        outputs = graph.outputs(x.clone().requires_grad_(), compute)
        total = log_odds(student, student.head(outputs[graph.output]).logits).sum()
    live = {name: value for name, value in outputs.items() if value.requires_grad}
    gradients = torch.autograd.grad(total, list(live.values()), materialize_grads=True)
    return {name: (value.detach(), gradient) for (name, value), gradient in zip(live.items(), gradients, strict=True)}


def squared_gradient(value: Tensor, gradient: Tensor) -> Tensor:
    """What rounding noise of unit variance does to the log-odds, for each value. A zero is exact, and takes none."""
    return value.sign().mul_(gradient).square_()


def effect(change: Tensor, gradient: Tensor) -> Tensor:
    """The change in log-odds, for each photo. Dimension 0 runs over photos or their windows."""
    return (change * gradient).reshape(len(change), -1).sum(dim=1)


def measure_sensitivity(
    student: Student, graph: LayerGraph, rounded: LayerGraph, ranges: Mapping[str, Range], batches: Sequence[Tensor]
) -> dict[frozenset[str], float]:
    """The variance that int8 adds to the log-odds, by the weighted layers that must all stay in float to avoid it.

    `rounded` is the graph with the weights that its int8 layers would have. The gradient is taken halfway between the
    float model and the rounded one (the midpoint rule). At the float model it would miss the worst layers: rounding
    turns smooth skin into bands, which later filters take for texture whichever way each value was rounded.
    """
    tensors = rounded_tensors(graph) & ranges.keys()
    responsible, on_grid = _responsible_layers(graph), {layer.name: layer for layer in rounded.weighted}
    activations = {layer.inputs[0]: layer for layer in graph if layer.kind in SMOOTH_ACTIVATIONS}

    def effects_of(x: Tensor) -> list[tuple[frozenset[str], list[float]]]:
        """As plain numbers: hundreds of tiny tensors would lie among the freed maps, and keep those from reuse."""
        changes: list[tuple[frozenset[str], str, Tensor]] = []

        def halfway(layer: Layer, inputs: list[Any]) -> Any:
            value, name = layer(inputs), layer.name
            with torch.no_grad():
                if name in on_grid:
                    changes.append((frozenset({name}), name, on_grid[name](inputs, round_weight) - value))
                if name not in tensors:
                    return value
                error = round_activation(value, ranges[name]) - value
                if after := activations.get(name):  # its flat tail has no gradient, so the change is followed through
                    changes.append((responsible[name], after.name, after([value + error]) - after([value])))
                else:
                    changes.append((responsible[name], name, error))
            return value.add(error, alpha=0.5)

        seen = outputs_and_gradients(student, graph, x, halfway)
        return [(layers, effect(change, seen[name][1]).tolist()) for layers, name, change in changes if name in seen]

    roundings = zip(*on_each_batch(effects_of, batches, "Measuring layer sensitivity"), strict=True)
    sensitivity: dict[frozenset[str], float] = defaultdict(float)
    for parts in roundings:
        sensitivity[parts[0][0]] += float(np.concatenate([effects for _, effects in parts]).var())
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
