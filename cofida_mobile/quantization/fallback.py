"""Which layers to keep in float: the set that takes away enough of int8's harm in the least time."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import LinearConstraint, milp
from torch import Tensor

from .graph import LayerGraph

# Converting a value to float and back, and its float activation, take about as long as int8 saves on this many
# multiply-accumulates (XNNPACK on x86).
MACS_A_VALUE = 40


def float_costs(graph: LayerGraph, image: Tensor) -> dict[str, float]:
    """What keeping each weighted layer in float adds to the time, in multiply-accumulates."""
    sizes = {name: value.numel() for name, value in graph.outputs(image).items()}
    return {layer.name: sizes[layer.name] * (layer.weight[0].numel() + MACS_A_VALUE) for layer in graph.weighted}


def cheapest_layers(costs: Mapping[str, float], harm: Mapping[frozenset[str], float], share: float) -> tuple[str, ...]:
    """Those that leave at most `share` of the harm, in the order of `costs`.

    An integer program, with one unknown for each layer (is it float?) and one for each harm (is it avoided?).
    """
    names = list(costs)
    harm = {layers: amount for layers, amount in harm.items() if layers}
    unknowns = np.eye(len(names) + len(harm))
    is_float, avoided = dict(zip(names, unknowns, strict=False)), unknowns[len(names) :]
    needs = [is_float[name] - row for layers, row in zip(harm, avoided, strict=True) for name in sorted(layers)]
    amounts, prices = (np.fromiter(values, float) for values in (harm.values(), costs.values()))
    enough = LinearConstraint(amounts / max(amounts.sum(), 1e-30) @ avoided, lb=1 - share)
    solution = milp(
        prices / prices.sum() @ unknowns[: len(names)],
        constraints=[LinearConstraint(np.array(needs), lb=0), enough],
        integrality=1,
        bounds=(0, 1),
        options={"mip_rel_gap": 0.02},
    )
    return tuple(name for name in names if not solution.success or is_float[name] @ solution.x > 0.5)
