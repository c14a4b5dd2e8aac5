"""Where inside the network the saved file parts from the reference, and how near it comes to fp16's limit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch

from cofida_mobile.choices import Precision
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.quantization.layers import WeightedLayer

from ..backend import Tracer, tensor_name
from ..phone_model import ExportInput

HEAD = "head"
FP16_MAX = 65504
# How much one healthy layer may add to the relative error.
_USUAL_STEP: dict[Precision, float] = {"int8": 0.08, "w8": 0.04, "fp16": 0.01, "fp32": 0.0001}


@dataclass(frozen=True)
class Trace:
    errors: dict[str, float]  # RMS error over RMS value, by layer, in order
    fp16_headroom: float  # how many times larger the largest value could be


def trace(export_input: ExportInput, saved: Tracer, photos: Sequence[Pixels]) -> Trace:
    squares: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    peak = 1.0
    for photo in photos:
        with torch.no_grad():
            expected = export_input.graph.outputs(export_input.student.normalise(torch.tensor(photo[None])))
        found = saved(photo)
        for layer in export_input.graph:
            if (value := expected.get(layer.name)) is None:
                continue
            # A mean is a sum first, and it is the running sum that overflows on a GPU.
            pooled = layer.kind in ("mean", "adaptive_avg_pool2d", "avg_pool2d")
            summands = expected[layer.inputs[0]].numel() / value.numel() if pooled else 1
            peak = max(peak, summands * value.abs().max().item())
            if (error := _squared_error(value.numpy(), found.get(tensor_name(layer.name)))) is not None:
                squares[layer.name] += (error, value.square().sum().item())
    errors = {name: float(np.sqrt(error / max(signal, 1e-12))) for name, (error, signal) in squares.items()}
    # A conversion that goes wrong at some layer leaves nothing recognisable from there on.
    unseen = list(takewhile(lambda layer: layer.name not in errors, reversed(list(export_input.graph))))
    if any(isinstance(layer, WeightedLayer) for layer in unseen):
        errors[unseen[-1].name] = 1.0
    return Trace(errors, FP16_MAX / peak)


def first_diverging(errors: dict[str, float], precision: Precision) -> str:
    """The first layer to add more error than a healthy one does; failing that, the one that adds most."""
    steps, so_far = {}, 0.0
    for name, error in errors.items():
        steps[name], so_far = error - so_far, max(so_far, error)
    return next(
        (name for name, step in steps.items() if step > _USUAL_STEP[precision]), max(steps, key=steps.__getitem__)
    )


def relative_error(expected: np.ndarray, found: np.ndarray) -> float:
    return float(np.sqrt((_squared_error(expected, found) or 0) / np.square(expected).sum()))


def _squared_error(expected: np.ndarray, found: np.ndarray | None) -> float | None:
    """TFLite puts channels last, and may drop dimensions of size one."""
    if found is None:
        return None
    layouts = [expected, *([expected.transpose(0, 2, 3, 1)] if expected.ndim == 4 else [])]
    found = np.nan_to_num(found.squeeze().astype(np.float64), nan=FP16_MAX).clip(-FP16_MAX, FP16_MAX)
    fitting = [layout.squeeze() for layout in layouts if layout.squeeze().shape == found.shape]
    return min((float(np.square(layout - found).sum()) for layout in fitting), default=None)
