"""Give the converted model's tensors the names of the PyTorch layers that they compute.

The converter's own names are an accident of its passes, so tensors are recognised by their values on a probe
image. After this, ranges, precision and errors can all be stated by layer.
"""

from collections.abc import Mapping

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.quantization.simulation import Range

from ..backend import tensor_name
from .run import KEEPING_TENSORS, invoke, open_interpreter


def name_tensors(
    model: schema.ModelT,
    content: bytes,
    probes: Pixels,
    expected: Mapping[str, np.ndarray],
    ranges: Mapping[str, Range],
) -> dict[str, Range]:
    """Rename in place, and return a range for every computed tensor.

    `expected` holds each layer's output for the last probe. A layer's output is named by `tensor_name`,
    and the steps that lead to it `<that>/<n>`. Those that PyTorch does not have get their range from the probes.
    """
    (graph,) = model.subgraphs
    maker = {int(index): operator for operator in graph.operators for index in operator.outputs}
    interpreter = open_interpreter(content, **KEEPING_TENSORS)
    found = dict.fromkeys(maker, (0.0, 0.0))

    def computed(index: int) -> np.ndarray:
        return np.nan_to_num(interpreter.get_tensor(index), neginf=0)  # max pooling pads with -inf

    for probe in probes:
        invoke(interpreter, probe)
        for index, (low, high) in found.items():
            value = computed(index)
            found[index] = (min(low, float(value.min())), max(high, float(value.max())))
    found |= {index: (0.0, 6.0) for index, operator in maker.items() if _ends_in_relu6(operator)}
    prints = {index: _fingerprint(computed(index)) for index in maker}

    named: set[int] = set()

    def claim(index: int, name: str) -> None:
        named.add(index)
        graph.tensors[index].name = name.encode()
        for producer in map(int, maker[index].inputs):
            if producer in maker and producer not in named:
                claim(producer, f"{name.partition('/')[0]}/{producer}")

    for layer, value in expected.items():
        size, summary = _fingerprint(value)
        tolerance = 1e-3 * np.abs(summary).max()
        alike = [i for i, (n, m) in prints.items() if n == size and np.abs(m - summary).max() <= tolerance]
        if free := [index for index in alike if index not in named]:
            claim(min(free, key=lambda index: np.abs(prints[index][1] - summary).max().round(5)), tensor_name(layer))
            if layer in ranges:  # reshaped copies hold the same values
                found |= dict.fromkeys(free, ranges[layer])
    for index in maker.keys() - named - set(map(int, graph.outputs)):
        graph.tensors[index].name = f"head/{index}".encode()
    return {graph.tensors[index].name.decode(): bounds for index, bounds in found.items()}


def _ends_in_relu6(operator: schema.OperatorT) -> bool:
    """As inside a hard sigmoid, whose gate the probes may never open fully."""
    return getattr(operator.builtinOptions, "fusedActivationFunction", None) == schema.ActivationFunctionType.RELU6


def _fingerprint(value: np.ndarray) -> tuple[int, np.ndarray]:
    """The same in any memory layout."""
    flat = value.astype(np.float64).ravel()
    return flat.size, np.array([flat.mean(), flat.std(), np.abs(flat).mean(), flat.min(), flat.max()])
