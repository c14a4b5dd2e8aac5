"""PyTorch → a float TFLite model whose tensors have their layers' names. This is the slow step of an export."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import litert_torch
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from torch import Tensor

from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.quantization.simulation import Range

from ..info import output_labels
from ..phone_model import ExportInput, PhoneModel
from ..quiet import quiet
from .naming import name_tensors

_FILTER_LAYOUTS = ((0, 2, 3, 1), (1, 2, 3, 0))  # of a convolution, and of a depthwise one


@dataclass(frozen=True)
class Conversion:
    content: bytes
    ranges: dict[str, Range]  # by tensor name
    weights: list[Tensor]  # those that it was made from

    @classmethod
    def of(cls, export_input: ExportInput) -> Self:
        student, probes = export_input.student, random_lesions(8, export_input.size)
        image = torch.from_numpy(probes[-1:])
        with torch.no_grad(), quiet():
            module = PhoneModel(export_input, planar=False)
            content = bytes(litert_torch.convert(module, sample_kwargs={"image": image}).model_content())
            outputs = export_input.graph.outputs(student.normalise(image))
        expected, model = {name: value.numpy() for name, value in outputs.items()}, editable(content)
        _order_outputs(model, tuple(output_labels(student.description)))
        ranges = name_tensors(model, content, probes, expected, student.description.ranges)
        return cls(packed(model), ranges, _weights(export_input))

    def with_weights_of(self, export_input: ExportInput) -> Self | None:
        """The same graph with other weights, or None if the converter has folded one of those that differ."""
        model, weights = editable(self.content), _weights(export_input)
        buffers = {buffer.data.tobytes(): buffer for buffer in model.buffers if buffer.data is not None}
        uses = Counter(map(_bytes, self.weights))  # equal weights may share a buffer
        for old, new in zip(self.weights, weights, strict=True):
            if old.equal(new):
                continue
            layouts = _FILTER_LAYOUTS if old.ndim == 4 else [tuple(range(old.ndim))]
            stored = [axes for axes in layouts if _bytes(old.permute(axes)) in buffers]
            if not stored or uses[_bytes(old)] > 1:
                return None
            buffers[_bytes(old.permute(stored[0]))].data = np.frombuffer(_bytes(new.permute(stored[0])), np.uint8)
        return replace(self, content=packed(model), weights=weights)


def editable(content: bytes) -> schema.ModelT:
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    for buffer in model.buffers:
        if buffer.data is not None:  # anything but an array is packed byte by byte
            buffer.data = np.frombuffer(buffer.data, np.uint8)
    return model


def packed(model: schema.ModelT) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _bytes(weight: Tensor) -> bytes:
    return weight.numpy().tobytes()


def _weights(export_input: ExportInput) -> list[Tensor]:
    head = (weight for name, weight in export_input.student.named_parameters() if not name.startswith("backbone."))
    return [weight.detach() for weight in (*export_input.graph.parameters(), *head)]


def _order_outputs(model: schema.ModelT, names: tuple[str, ...]) -> None:
    """Apps take outputs by their position, which the converter leaves to chance."""
    (graph,), (signature,) = model.subgraphs, model.signatureDefs
    signature.outputs.sort(key=lambda output: names.index(output.name.decode()))
    graph.outputs = [output.tensorIndex for output in signature.outputs]
    for output in signature.outputs:
        graph.tensors[output.tensorIndex].name = output.name
