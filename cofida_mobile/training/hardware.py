"""Choosing the device and precision, and getting the most from a CPU."""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode

from . import processes


def create_accelerator() -> Accelerator:
    """CUDA, Apple's MPS or the CPU, in bf16 where that is native, unless Accelerate's own variable says otherwise."""
    if torch.cuda.is_available():
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        bf16 = not torch.backends.mps.is_available() and torch.cpu._is_avx512_bf16_supported()
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "bf16" if bf16 else "no")
    several_on_cpu = processes.COUNT > 1 and not torch.cuda.is_available()
    return Accelerator(mixed_precision=precision, cpu=several_on_cpu)


class FastDepthwise(TorchFunctionMode):
    """Routes depthwise convolutions on the CPU around oneDNN's slow backward kernels.

    It has no tuned kernel for the input gradient of a strided one in bf16, nor for the weight gradient of
    one wider than 3. Those two would take about half of a training step.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and torch.is_grad_enabled():
            x, weight, bias, stride, padding, dilation, groups = args
            depthwise = groups == len(weight) == x.shape[1] > 1
            if depthwise and x.is_cpu and tuple(dilation) == (1, 1) and not isinstance(padding, str):
                dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
                y = _Depthwise.apply(x.to(dtype), weight.to(dtype), stride, padding)
                return y if bias is None else y + bias.to(dtype)[:, None, None]
        return func(*args, **(kwargs or {}))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: list[int], padding: list[int]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(x, weight, None, stride, padding, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last)
        batch, channels, height, width = x.shape
        rows, columns = weight.shape[2:]

        def stock(grad: Tensor, stride: list[int], which: int) -> Tensor:
            return torch.ops.aten.convolution_backward(
                grad, x, weight, None, stride, ctx.padding, [1, 1], False, [0, 0], channels,
                [which == 0, which == 1, False],
            )[which]  # fmt: skip

        dense = grad
        if tuple(ctx.stride) != (1, 1):  # the same convolution at stride 1, whose skipped outputs get zeros
            shape = (height + 2 * ctx.padding[0] - rows + 1, width + 2 * ctx.padding[1] - columns + 1)
            dense = grad.new_zeros(batch, *shape, channels).permute(0, 3, 1, 2)
            dense[:, :, :: ctx.stride[0], :: ctx.stride[1]] = grad
        grad_x = stock(dense, [1, 1], 0)
        if columns <= 3:
            return grad_x, stock(grad, ctx.stride, 1), None, None
        # The weight gradient is itself a convolution: of each plane of the input with that plane's gradient.
        planes = x.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = grad.reshape(batch * channels, 1, *grad.shape[2:])
        each = F.conv2d(planes, kernels, None, 1, ctx.padding, ctx.stride, batch * channels)
        return grad_x, each[..., :rows, :columns].reshape(batch, *weight.shape).sum(dim=0), None, None
