"""What a saved .tflite file holds, and how much of it XNNPACK takes."""

import math
from collections import Counter
from pathlib import Path

from ..backend import Audit
from .flatbuffer import TYPE_NAMES, operation_name, read_model
from .run import open_interpreter

# What LiteRT's GPU delegate has a parser for (delegates/gpu/common/model_builder.cc), of all that our files may hold.
GPU_OPERATIONS = frozenset({
    "ABS", "ADD", "AVERAGE_POOL_2D", "BATCH_MATMUL", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D",
    "DEQUANTIZE", "DIV", "EXP", "FULLY_CONNECTED", "GELU", "HARD_SWISH", "LOGISTIC", "MAXIMUM", "MAX_POOL_2D", "MEAN",
    "MINIMUM", "MIRROR_PAD", "MUL", "NEG", "PACK", "PAD", "PADV2", "QUANTIZE", "REDUCE_MAX", "RELU", "RELU6",
    "RESHAPE", "RESIZE_BILINEAR", "RSQRT", "SLICE", "SOFTMAX", "SPLIT", "SQRT", "SQUARE", "SQUARED_DIFFERENCE",
    "STRIDED_SLICE", "SUB", "SUM", "TANH", "TRANSPOSE",
})  # fmt: skip


def audit(path: Path) -> Audit:
    model = read_model(path)
    graph = model.subgraphs[0]
    kinds, macs = [], Counter[str]()
    for operator in graph.operators:
        name, output = operation_name(model, operator), graph.tensors[operator.outputs[0]]
        kinds.append(f"{name} {TYPE_NAMES[output.type]}")
        if name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            weights = math.prod(map(int, graph.tensors[operator.inputs[1]].shape))
            macs[TYPE_NAMES[output.type]] += weights * math.prod(map(int, output.shape[:-1]))
        elif name == "BATCH_MATMUL":
            inner = int(graph.tensors[operator.inputs[0]].shape[-1])
            macs[TYPE_NAMES[output.type]] += inner * math.prod(map(int, output.shape))
    delegated = _delegated(path)
    left = Counter(kind for index, kind in enumerate(kinds) if index not in delegated)
    return Audit(
        operations=Counter(kinds),
        int8_share=macs["int8"] / max(macs.total(), 1),
        accelerator="XNNPACK",
        accelerated_share=len(delegated) / len(kinds),
        not_accelerated=tuple(f"{kind} ×{count}" for kind, count in left.items()),
        # The first operation turns the bytes into floats. The delegate takes no such cast, and starts behind it.
        not_for_gpu=tuple(sorted({kind.split()[0] for kind in kinds[1:]} - GPU_OPERATIONS)),
    )


def _delegated(path: Path) -> set[int]:
    """The runtime adds a node for each stretch that it delegates: all that lies between its ends is taken."""
    nodes = open_interpreter(path)._get_ops_details()
    maker = {int(tensor): node for node in nodes if node["op_name"] != "DELEGATE" for tensor in node["outputs"]}
    taken: set[int] = set()
    for delegate in (node for node in nodes if node["op_name"] == "DELEGATE"):
        pending, ends = list(delegate["outputs"]), set(map(int, delegate["inputs"]))
        while pending:
            node = maker.get(tensor := int(pending.pop()))
            if node and tensor not in ends and node["index"] not in taken:
                taken.add(node["index"])
                pending.extend(node["inputs"])
    return taken
