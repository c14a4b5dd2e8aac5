"""A mean is a sum first, and over a large map that sum overflows fp16 on a GPU. Pooling in stages keeps it small."""

import torch
from torch import Tensor

from .graph import LayerGraph
from .layers import Layer, Slot

MAX_SUMMANDS = 64
_WINDOWS = range(8, 1, -1)


@torch.no_grad()
def pool_in_stages(graph: LayerGraph, image: Tensor) -> None:
    values = graph.outputs(image)
    for layer in [layer for layer in graph if layer.kind in ("mean", "adaptive_avg_pool2d")]:
        source, stages = values[layer.inputs[0]], list[Layer]()
        sides = list(source.shape[2:])
        if source.ndim != 4 or values[layer.name].shape[:2] != source.shape[:2] or values[layer.name][0, 0].numel() > 1:
            continue
        while sides[0] * sides[1] > MAX_SUMMANDS:
            window = [next((size for size in _WINDOWS if side % size == 0), 1) for side in sides]
            if window == [1, 1]:  # a prime side is pooled row by row
                window = [1, sides[1]] if sides[1] > 1 else [sides[0], 1]
            name = f"{layer.name}.stage{len(stages)}"
            stages.append(
                Layer(name, "avg_pool2d", layer.inputs, torch.ops.aten.avg_pool2d.default, ((Slot(0), window), {}))
            )
            layer.inputs, sides = [name], [side // size for side, size in zip(sides, window, strict=True)]
        graph.replace(layer, *stages, layer)
