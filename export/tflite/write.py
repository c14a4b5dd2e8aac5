"""Convert once in float, then quantize the chosen layers with our own ranges."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_quantizer import Quantizer, qtyping

from cofida_mobile.quantization.simulation import Int8Plan

from ..backend import tensor_name
from ..info import KEY, ModelInfo
from ..phone_model import ExportInput
from ..quiet import quiet
from . import metadata
from .convert import Conversion, editable, packed
from .flatbuffer import operation_name

_EVERY_OPERATION = qtyping.TFLOperationName.ALL_SUPPORTED
_WEIGHTED_OPERATIONS = (
    qtyping.TFLOperationName.CONV_2D,
    qtyping.TFLOperationName.DEPTHWISE_CONV_2D,
    qtyping.TFLOperationName.FULLY_CONNECTED,
)


class Writer:
    _earlier: Conversion | None = None

    def write(self, export_input: ExportInput, path: Path, info: ModelInfo, plan: Int8Plan | None) -> None:
        reused = self._earlier and self._earlier.with_weights_of(export_input)
        self._earlier = conversion = reused or Conversion.of(export_input)
        model = editable(conversion.content if info.precision == "fp32" else _quantized(conversion, plan))
        for name, entry in ((KEY, info.model_dump_json().encode()), (metadata.NAME, metadata.standard_metadata(info))):
            model.buffers.append(schema.BufferT(data=np.frombuffer(entry, np.uint8)))
            model.metadata = [*(model.metadata or ()), schema.MetadataT(name=name, buffer=len(model.buffers) - 1)]
        path.write_bytes(metadata.with_labels(packed(model), info))


def _quantized(conversion: Conversion, plan: Int8Plan | None) -> bytes:
    quantizer = Quantizer(bytearray(_with_finite_padding(conversion) if plan and plan.ranges else conversion.content))
    ranges = None
    if plan is None:
        for operation in _WEIGHTED_OPERATIONS:
            quantizer.add_weight_only_config(".*", operation, 16, algorithm_key="float_casting")
    elif not plan.layers:
        return conversion.content
    else:
        scope = f"^({'|'.join(sorted(map(tensor_name, plan.layers)))})(/\\d+)?(;|$)"
        if plan.ranges:
            quantizer.add_static_config(scope, _EVERY_OPERATION, activation_num_bits=8, weight_num_bits=8)
            ranges = {
                name: {"min": np.full(1, low, np.float32), "max": np.full(1, high, np.float32)}
                for name, (low, high) in conversion.ranges.items()
            }
        else:
            for operation in _WEIGHTED_OPERATIONS:
                quantizer.add_weight_only_config(scope, operation, 8)
    with quiet():
        return bytes(quantizer.quantize(ranges, enable_progress_report=False).quantized_model)


def _with_finite_padding(conversion: Conversion) -> bytes:
    """Max pooling pads with -inf, which int8 cannot hold. The bottom of the input's range does as well."""
    model = editable(conversion.content)
    tensors = model.subgraphs[0].tensors
    for operator in model.subgraphs[0].operators:
        if operation_name(model, operator) == "PADV2":
            padded, _, filler = (tensors[index] for index in operator.inputs)
            if np.isneginf(np.frombuffer(bytes(model.buffers[filler.buffer].data), np.float32)).all():
                lowest = np.full(1, conversion.ranges[padded.name.decode()][0], np.float32)
                model.buffers[filler.buffer].data = lowest.view(np.uint8)
    return packed(model)
