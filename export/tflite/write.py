"""Convert once in float, then quantize the chosen layers with our own ranges."""

from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import Quantizer, qtyping

from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.quantization.simulation import Int8Plan

from ..backend import tensor_name
from ..info import KEY, ModelInfo, output_labels
from ..phone_model import ExportInput, PhoneModel
from ..quiet import quiet
from . import metadata
from .flatbuffer import operation_name
from .naming import name_tensors

_EVERY_OPERATION = qtyping.TFLOperationName.ALL_SUPPORTED
_WEIGHTED_OPERATIONS = (
    qtyping.TFLOperationName.CONV_2D,
    qtyping.TFLOperationName.DEPTHWISE_CONV_2D,
    qtyping.TFLOperationName.FULLY_CONNECTED,
)


class Writer:
    def __init__(self, export_input: ExportInput) -> None:
        probes = random_lesions(8, export_input.size)
        image = torch.from_numpy(probes[-1:])
        with torch.no_grad(), quiet():
            content = litert_torch.convert(
                PhoneModel(export_input, planar=False), sample_kwargs={"image": image}
            ).model_content()
            expected = {
                name: value.numpy()
                for name, value in export_input.graph.outputs(export_input.student.normalise(image)).items()
            }
        model = _editable(content)
        _order_outputs(model, tuple(output_labels(export_input.student.description)))
        self._ranges = name_tensors(model, bytes(content), probes, expected, export_input.student.description.ranges)
        self._float = bytes(flatbuffer_utils.convert_object_to_bytearray(model))

    def write(self, path: Path, info: ModelInfo, plan: Int8Plan | None) -> None:
        content = self._float if info.precision == "fp32" else self._quantized(plan)
        model = _editable(content)
        for name, entry in ((KEY, info.model_dump_json().encode()), (metadata.NAME, metadata.standard_metadata(info))):
            model.buffers.append(schema.BufferT(data=np.frombuffer(entry, np.uint8)))
            model.metadata = [*(model.metadata or ()), schema.MetadataT(name=name, buffer=len(model.buffers) - 1)]
        path.write_bytes(metadata.with_labels(bytes(flatbuffer_utils.convert_object_to_bytearray(model)), info))

    def _quantized(self, plan: Int8Plan | None) -> bytes:
        quantizer = Quantizer(self._with_finite_padding() if plan and plan.ranges else bytearray(self._float))
        ranges = None
        if plan is None:
            for operation in _WEIGHTED_OPERATIONS:
                quantizer.add_weight_only_config(".*", operation, 16, algorithm_key="float_casting")
        elif not plan.layers:
            return self._float
        else:
            scope = f"^({'|'.join(sorted(map(tensor_name, plan.layers)))})(/\\d+)?(;|$)"
            if plan.ranges:
                quantizer.add_static_config(scope, _EVERY_OPERATION, activation_num_bits=8, weight_num_bits=8)
                ranges = {
                    name: {"min": np.full(1, low, np.float32), "max": np.full(1, high, np.float32)}
                    for name, (low, high) in self._ranges.items()
                }
            else:
                for operation in _WEIGHTED_OPERATIONS:
                    quantizer.add_weight_only_config(scope, operation, 8)
        with quiet():
            return bytes(quantizer.quantize(ranges, enable_progress_report=False).quantized_model)

    def _with_finite_padding(self) -> bytearray:
        """Max pooling pads with -inf, which int8 cannot hold. The bottom of the input's range does as well."""
        model = _editable(self._float)
        tensors = model.subgraphs[0].tensors
        for operator in model.subgraphs[0].operators:
            if operation_name(model, operator) == "PADV2":
                padded, _, filler = (tensors[index] for index in operator.inputs)
                if np.isneginf(np.frombuffer(bytes(model.buffers[filler.buffer].data), np.float32)).all():
                    lowest = np.full(1, self._ranges[padded.name.decode()][0], np.float32)
                    model.buffers[filler.buffer].data = lowest.view(np.uint8)
        return flatbuffer_utils.convert_object_to_bytearray(model)


def _order_outputs(model: schema.ModelT, names: tuple[str, ...]) -> None:
    """Apps take outputs by their position, which the converter leaves to chance."""
    (graph,), (signature,) = model.subgraphs, model.signatureDefs
    signature.outputs.sort(key=lambda output: names.index(output.name.decode()))
    graph.outputs = [output.tensorIndex for output in signature.outputs]
    for output in signature.outputs:
        graph.tensors[output.tensorIndex].name = output.name


def _editable(content: bytes) -> schema.ModelT:
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    for buffer in model.buffers:
        if buffer.data is not None:  # anything but an array is packed byte by byte
            buffer.data = np.frombuffer(buffer.data, np.uint8)
    return model
