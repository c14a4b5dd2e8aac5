"""Core ML's operations in PyTorch, with the argument names of the MIL reference. All values are fp32 tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cofida_mobile.errors import InputError

Ints = Sequence[int]


def _along(values: Tensor | int, axis: int | None, x: Tensor) -> Tensor | int:
    """Line a per-channel vector up with `axis` of x."""
    if isinstance(values, int) or values.ndim == 0 or axis is None:
        return values
    return values.reshape([-1 if dimension == axis % x.ndim else 1 for dimension in range(x.ndim)])


def quantize(input: Tensor, scale: Tensor, output_dtype: str, zero_point: Any = 0, axis: int | None = None) -> Tensor:
    low, high = {"int8": (-128, 127), "uint8": (0, 255)}[output_dtype]
    steps = (input / _along(scale, axis, input)).half().float()  # int8 files compute in fp16, this division too
    return (steps.round() + _along(zero_point, axis, input)).clamp(low, high)


def dequantize(input: Tensor, scale: Tensor, zero_point: Any = 0, axis: int | None = None) -> Tensor:
    return (input - _along(zero_point, axis, input)) * _along(scale, axis, input)


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if dtype.startswith("fp") else x.trunc()  # the caller rounds to fp16


def _padding(x: Tensor, kernel: Ints, strides: Ints, pad_type: str, pad: Ints) -> list[int]:
    """Left, right, top, bottom."""
    if pad_type == "valid":
        return [0, 0, 0, 0]
    if pad_type == "custom":
        return [*pad[2:], *pad[:2]]
    sides: list[int] = []
    for length, size, stride in zip(x.shape[2:], kernel, strides, strict=True):
        total = max(0, (math.ceil(length / stride) - 1) * stride + size - length)
        before = total // 2 if pad_type == "same" else total - total // 2
        sides = [before, total - before, *sides]
    return sides


def conv(
    x: Tensor, weight: Tensor, strides: Ints, pad_type: str, pad: Ints, dilations: Ints, groups: int,
    bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    reach = [(size - 1) * dilation + 1 for size, dilation in zip(weight.shape[2:], dilations, strict=True)]
    sides = _padding(x, reach, strides, pad_type, pad)
    if sides[0] == sides[1] and sides[2] == sides[3]:
        return F.conv2d(x, weight, bias, strides, (sides[2], sides[0]), dilations, groups)
    return F.conv2d(F.pad(x, sides), weight, bias, strides, 0, dilations, groups)


def max_pool(x: Tensor, kernel_sizes: Ints, strides: Ints, pad_type: str, pad: Ints, ceil_mode: bool = False) -> Tensor:
    padded = F.pad(x, _padding(x, kernel_sizes, strides, pad_type, pad), value=-math.inf)
    return F.max_pool2d(padded, tuple(kernel_sizes), tuple(strides), ceil_mode=ceil_mode)


def avg_pool(
    x: Tensor, kernel_sizes: Ints, strides: Ints, pad_type: str, pad: Ints,
    exclude_padding_from_average: bool = False, ceil_mode: bool = False,
) -> Tensor:  # fmt: skip
    def pooled(values: Tensor) -> Tensor:
        padded = F.pad(values, _padding(x, kernel_sizes, strides, pad_type, pad))
        return F.avg_pool2d(padded, list(kernel_sizes), list(strides), ceil_mode=ceil_mode)

    return pooled(x) / pooled(torch.ones_like(x)) if exclude_padding_from_average else pooled(x)


def pad(x: Tensor, pad: Ints, mode: str = "constant", constant_val: Any = 0.0) -> Tensor:
    last_first = [side for start in range(len(pad) - 2, -1, -2) for side in pad[start : start + 2]]
    return F.pad(x, last_first, value=float(constant_val)) if mode == "constant" else F.pad(x, last_first[:4], mode)


def upsample_bilinear(
    x: Tensor, scale_factor_height: Any, scale_factor_width: Any, align_corners: bool, half_pixel_centers: Any = None
) -> Tensor:
    size = [
        int(side * float(factor) + 1e-3)
        for side, factor in zip(x.shape[2:], (scale_factor_height, scale_factor_width), strict=True)
    ]
    return F.interpolate(x, size, mode="bilinear", align_corners=align_corners)


def layer_norm(x: Tensor, axes: Ints, epsilon: Tensor, gamma: Any = None, beta: Any = None) -> Tensor:
    variance, mean = torch.var_mean(x, list(axes), correction=0, keepdim=True)
    shape = [size if axis in axes or axis - x.ndim in axes else 1 for axis, size in enumerate(x.shape)]
    x = (x - mean) * (variance + epsilon).rsqrt()
    return x * (1 if gamma is None else gamma.reshape(shape)) + (0 if beta is None else beta.reshape(shape))


def batch_norm(x: Tensor, mean: Tensor, variance: Tensor, epsilon: Tensor, gamma: Any = 1, beta: Any = 0) -> Tensor:
    mean, variance, gamma, beta = (_along(values, 1, x) for values in (mean, variance, gamma, beta))  # type: ignore[assignment]
    return (x - mean) * (variance + epsilon).rsqrt() * gamma + beta


def gelu(x: Tensor, mode: str = "EXACT") -> Tensor:
    if mode == "SIGMOID_APPROXIMATION":
        return x * (1.702 * x).sigmoid()
    return F.gelu(x, approximate="none" if mode == "EXACT" else "tanh")


def matmul(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def slice_by_index(
    x: Tensor, begin: Ints, end: Ints, stride: Ints = (),
    begin_mask: Ints = (), end_mask: Ints = (), squeeze_mask: Ints = ()
) -> Tensor:  # fmt: skip
    def index(axis: int) -> int | slice:
        start = 0 if begin_mask and begin_mask[axis] else begin[axis]
        stop = None if end_mask and end_mask[axis] else end[axis]
        return start if squeeze_mask and squeeze_mask[axis] else slice(start, stop, stride[axis] if stride else 1)

    return x[tuple(map(index, range(x.ndim)))]


def concat(values: list[Tensor], axis: int, interleave: bool = False) -> Tensor:
    if interleave:
        raise InputError("the Core ML simulation does not know an interleaved concat")
    return torch.cat(values, axis)


def split(x: Tensor, axis: int, num_splits: int = 1, split_sizes: Ints = ()) -> Sequence[Tensor]:
    return x.split(list(split_sizes), axis) if split_sizes else x.chunk(num_splits, axis)


def expand_dims(x: Tensor, axes: Ints) -> Tensor:
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


OPERATIONS: dict[str, Callable] = {
    **{
        function.__name__: function
        for function in (
            quantize, dequantize, cast, conv, max_pool, avg_pool, pad, layer_norm, batch_norm, gelu, matmul,
            slice_by_index, concat, split, expand_dims, upsample_bilinear,
        )
    },
    "constexpr_affine_dequantize": lambda quantized_data, zero_point, scale, axis: dequantize(
        quantized_data, scale, zero_point, axis
    ),
    "linear": lambda x, weight, bias=None: F.linear(x, weight, bias),
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "real_div": lambda x, y: x / y,
    "minimum": lambda x, y: torch.minimum(x, y),
    "maximum": lambda x, y: torch.maximum(x, y),
    "clip": lambda x, alpha, beta: x.clamp(float(alpha), float(beta)),
    "relu": lambda x: x.relu(),
    "relu6": lambda x: x.clamp(0, 6),
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, float(alpha)),
    "silu": lambda x: F.silu(x),
    "sigmoid": lambda x: x.sigmoid(),
    "sigmoid_hard": lambda x, alpha, beta: (alpha * x + beta).clamp(0, 1),
    "thresholded_relu": lambda x, alpha: x * (x >= alpha),
    "square": lambda x: x * x,
    "sqrt": lambda x: x.sqrt(),
    "rsqrt": lambda x, epsilon: (x + epsilon).rsqrt(),
    "pow": lambda x, y: x**y,
    "erf": lambda x: x.erf(),
    "reduce_max": lambda x, axes=(), keep_dims=False: x.amax(axes, keep_dims),
    "reduce_l2_norm": lambda x, axes=None, keep_dims=False: x.square().sum(axes, keep_dims).sqrt(),
    "tile": lambda x, reps: x.tile(reps),
    "stack": lambda values, axis: torch.stack(values, axis),
    "tanh": lambda x: x.tanh(),
    "softmax": lambda x, axis: x.softmax(axis),
    "reduce_mean": lambda x, axes=None, keep_dims=False: x.mean(axes, keep_dims),
    "reduce_sum": lambda x, axes=None, keep_dims=False: x.sum(axes, keep_dims),
    "reverse": lambda x, axes: x.flip(axes),
    "identity": lambda x: x,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.permute(perm),
    "squeeze": lambda x, axes=None: x.squeeze(axes) if axes else x.squeeze(),
}  # fmt: skip
