"""What a saved .mlpackage holds, and what in it the Neural Engine cannot take.

Apple publishes no such list. The limits here are the ones that others have measured (docs/export.md).
"""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from coremltools.converters.mil.mil import types

from ..backend import Audit
from .operations import OPERATIONS
from .package import Package

MAX_RANK = 5
MAX_SIDE = 16384
MAX_CHANNELS = 65536
MAX_KERNEL = 13


def audit(path: Path) -> Audit:
    operations = [op for op in Package.read(path).function().operations if not op.op_type.startswith("const")]
    macs = Counter[bool]()
    for operation in operations:
        macs[_in_int8(operation)] += _macs(operation)
    # The casts at either end are how Core ML hands data to the Neural Engine and takes it back.
    inner = [operation for operation in operations if operation.op_type not in ("cast", "classify")]
    zero_points = [op.zero_point for op in operations if op.op_type == "quantize"]
    obstacles = Counter(f"{op.op_type}: {obstacle}" for op in inner if (obstacle := _obstacle(op)))
    return Audit(
        operations=Counter(f"{op.op_type} {'int8' if _in_int8(op) else _type(op)}" for op in inner),
        int8_share=macs[True] / max(macs.total(), 1),
        accelerator="Neural Engine",
        accelerated_share=1 - obstacles.total() / len(inner),
        not_accelerated=tuple(f"{obstacle} ×{count}" for obstacle, count in obstacles.items()),
        symmetric=not any(zero is not None and zero.val for zero in zero_points) if zero_points else None,
    )


def _type(operation: Any) -> str:
    return types.builtin_to_string(operation.outputs[0].dtype)


def _in_int8(operation: Any) -> bool:
    """Core ML has no int8 convolution: it recognises a float one with dequantized input and weights."""
    if operation.op_type not in ("conv", "linear"):
        return False
    makers = [variable.op and variable.op.op_type for variable in (operation.x, operation.weight)]
    return makers == ["dequantize", "constexpr_affine_dequantize"]


def _macs(operation: Any) -> int:
    if operation.op_type not in ("conv", "linear", "matmul"):
        return 0
    outputs = math.prod(operation.outputs[0].shape)
    if operation.op_type in ("conv", "linear"):
        return int(outputs * math.prod(operation.weight.shape[1:]))
    return int(outputs * operation.x.shape[-1])


def _obstacle(operation: Any) -> str | None:
    shape = operation.outputs[0].shape
    if operation.op_type not in OPERATIONS:
        return "not among the operations known to run there"
    if _type(operation) == "fp32":
        return "fp32"
    if len(shape) > MAX_RANK:
        return f"more than {MAX_RANK} dimensions"
    if max(shape, default=0) > MAX_CHANNELS or (len(shape) > 2 and max(shape[-2:]) > MAX_SIDE):
        return f"shape {shape} is too large"
    if operation.op_type == "conv" and max(operation.weight.shape[2:]) > MAX_KERNEL:
        return f"a kernel wider than {MAX_KERNEL}"
    if operation.op_type.endswith("_pool") and max(operation.kernel_sizes.val) > MAX_KERNEL:
        return f"a window wider than {MAX_KERNEL}"
    return None
