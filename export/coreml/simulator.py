"""Executes a saved package's own operations and weights, rounding each result to its declared type.

A test holds each operation to coremltools' own definition of it. Sums inside an operation are kept in fp32, and no
hardware's fusions are imitated, so this is evidence about the file and not about a chip.
"""

import inspect
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.mil import types
from torch import Tensor

from cofida_mobile.description import DECISIONS
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import Pixels

from ..backend import FileOutputs
from .operations import OPERATIONS
from .package import DECISION, Package


class Simulator:
    def __init__(self, package: Package) -> None:
        function = package.function()
        (self._input,) = function.inputs.values()
        self._outputs = {output.name: output.name for output in function.outputs if output.op.op_type != "classify"}
        self._labels = list(DECISIONS)
        colour = package.spec.description.input[0].type.imageType.colorSpace
        self._bgr = colour == ct.proto.FeatureTypes_pb2.ImageFeatureType.BGR
        self._constants: dict[str, Any] = {}
        self._steps = []
        for operation in function.operations:
            if operation.op_type == "const":
                if not types.is_list(operation.outputs[0].sym_type):
                    self._constants[operation.outputs[0].name] = _constant(operation.outputs[0].val)
                continue
            if operation.op_type == "classify":  # it names the top one of its input
                self._outputs[DECISION] = operation.probabilities.name
                self._labels = list(map(str, np.ravel(operation.classes.val)))
                continue
            _check_known(package, operation)
            if all(variable.name in self._constants for variable in operation.get_flattened_inputs()):
                _execute(operation, self._constants)  # weights are dequantized once
            else:
                self._steps.append(operation)
        self._last_use = {variable.name: step for step in self._steps for variable in step.get_flattened_inputs()}

    def outputs(self, pixels: Pixels) -> FileOutputs:
        def run(photo: Tensor) -> list[Tensor]:
            values = self._run(photo, keep=False)
            return [values[name][0] for name in self._outputs.values()]

        with torch.inference_mode():
            parts = zip(self._outputs, torch.vmap(run)(torch.tensor(pixels)), strict=True)
        outputs = FileOutputs.named({name: part.numpy() for name, part in parts})
        labels = [self._labels[top] for top in outputs.decision.argmax(axis=1)] if outputs.decision.size else []
        return outputs._replace(decision=one_hot(labels)) if labels else outputs

    def values(self, photo: Pixels) -> dict[str, np.ndarray]:
        with torch.inference_mode():
            values = self._run(torch.tensor(photo), keep=True)
        return {name: value.numpy() for name, value in values.items() if name not in self._constants}

    def _run(self, photo: Tensor, keep: bool) -> dict[str, Any]:
        image = photo.permute(2, 0, 1)[None].float()
        values = self._constants | {self._input.name: image.flip(1) if self._bgr else image}
        for step in self._steps:
            _execute(step, values)
            for variable in () if keep else step.get_flattened_inputs():
                if self._last_use[variable.name] is step and variable.name not in self._outputs.values():
                    values.pop(variable.name, None)
        return values


def one_hot(labels: list[str]) -> np.ndarray:
    """A label that is no decision gives a row of zeros."""
    return np.array([[label == decision for decision in DECISIONS] for label in labels], np.float32)


def _check_known(package: Package, operation: Any) -> None:
    if operation.op_type not in OPERATIONS:
        raise InputError(f"{package.path}: the Core ML simulation does not know the operation {operation.op_type!r}")
    if unknown := operation.inputs.keys() - inspect.signature(OPERATIONS[operation.op_type]).parameters.keys():
        raise InputError(
            f"{package.path}: the Core ML simulation does not know {min(unknown)!r} of {operation.op_type}"
        )


def _execute(operation: Any, values: dict[str, Any]) -> None:
    arguments = {
        name: [values[item.name] for item in given] if isinstance(given, tuple | list) else values[given.name]
        for name, given in operation.inputs.items()
    }
    results = OPERATIONS[operation.op_type](**arguments)
    for variable, result in zip(operation.outputs, [results] if isinstance(results, Tensor) else results, strict=True):
        values[variable.name] = result.half().float() if variable.dtype == types.fp16 else result


def _constant(value: Any) -> Any:
    """Numbers to compute with become fp32 tensors; settings, such as strides and axes, become plain Python."""
    array = np.asarray(value)
    if array.dtype.kind == "f" or array.dtype in (np.int8, np.uint8):
        return torch.from_numpy(array.astype(np.float32))
    return array.tolist()
