"""Choosing the float fallback layers: those that remove enough quantization error at the least cost in time."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.optimize import LinearConstraint, milp
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ..models import Student
from .graph import LayerGraph
from .simulation import Int8Plan

# Converting a value to float and back, and its float activation, take about as long as int8 saves on this many
# multiply-accumulates (XNNPACK on x86).
MACS_A_VALUE = 40


def float_costs(graph: LayerGraph, image: Tensor) -> dict[str, float]:
    """What keeping each weighted layer in float adds to the time, in multiply-accumulates."""
    sizes = {name: value.numel() for name, value in graph.outputs(image).items()}
    return {layer.name: sizes[layer.name] * (layer.weight[0].numel() + MACS_A_VALUE) for layer in graph.weighted}


@torch.no_grad()
def int8_share(student: Student, graph: LayerGraph, plan: Int8Plan) -> float:
    """Of the multiply-accumulates, those of attention and of the head included."""
    image = student.blank()
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        student.outputs_of(graph(image))
    values = graph.outputs(image)
    macs = sum(
        values[each.name].numel() * each.weight[0].numel() for each in graph.weighted if each.name in plan.layers
    )
    return 2 * macs / counter.get_total_flops()


def cheapest_layers(
    costs: Mapping[str, float], sensitivity: Mapping[frozenset[str], float], share: float
) -> tuple[str, ...]:
    """Those that leave at most `share` of the sensitivity, in the order of `costs`.

    An integer program, with one unknown for each layer (is it float?) and one for each sensitivity (is it avoided?).
    """
    names = list(costs)
    sensitivity = {layers: amount for layers, amount in sensitivity.items() if layers}
    unknowns = np.eye(len(names) + len(sensitivity))
    is_float, avoided = dict(zip(names, unknowns, strict=False)), unknowns[len(names) :]
    needs = [is_float[name] - row for layers, row in zip(sensitivity, avoided, strict=True) for name in sorted(layers)]
    amounts, prices = (np.fromiter(values, float) for values in (sensitivity.values(), costs.values()))
    enough = LinearConstraint(amounts / max(amounts.sum(), 1e-30) @ avoided, lb=1 - share)
    solution = milp(
        prices / prices.sum() @ unknowns[: len(names)],
        constraints=[LinearConstraint(np.array(needs), lb=0), enough],
        integrality=1,
        bounds=(0, 1),
        options={"mip_rel_gap": 0.02},
    )
    return tuple(name for name in names if not solution.success or is_float[name] @ solution.x > 0.5)
