"""A camera correction: a filter and a colour map in front of the backbone, which undo a new camera."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TERMS = 15
KERNEL = 7
_GREY = 128
_OWN_CHANNEL = [[1.0, 0, 0], [0, 1, 0], [0, 0, 1]]  # torch.eye would stay in the file as an operation


class CameraCorrection(nn.Module):
    """N×3×H×W in 0–255, in and out. With all its tensors at zero it changes nothing."""

    colour: Tensor  # 3×TERMS×1×1
    offset: Tensor  # 3
    kernel: Tensor  # 3×1×KERNEL×KERNEL, each of which sums to zero

    def __init__(self, colour: Tensor | None = None, kernel: Tensor | None = None) -> None:
        """`colour` is (TERMS + 1)×3, with the offset last. `kernel` is KERNEL×KERNEL."""
        super().__init__()
        colour = torch.zeros(TERMS + 1, 3) if colour is None else colour
        kernel = torch.zeros(KERNEL, KERNEL) if kernel is None else kernel
        self.register_buffer("colour", colour[:-1].T[:, :, None, None].contiguous())
        self.register_buffer("offset", colour[-1].clone())
        self.register_buffer("kernel", kernel.repeat(3, 1, 1, 1))

    def forward(self, planes: Tensor) -> Tensor:
        x = centred(planes)
        around = local_mean(x)
        # Without the local mean, the zeros beyond the edge would look like a frame.
        dense = torch.compiler.is_exporting()  # LiteRT runs that twice as fast as a depthwise one; PyTorch, the reverse
        kernel = self.kernel * torch.tensor(_OWN_CHANNEL)[:, :, None, None] if dense else self.kernel
        x = x + F.conv2d(x - around, kernel, padding=KERNEL // 2, groups=1 if dense else 3)
        return (x + F.conv2d(colour_terms(x, around), self.colour, self.offset)).clamp(-1, 127 / _GREY) * _GREY + _GREY


def centred(planes: Tensor) -> Tensor:
    return (planes.float() - _GREY) * (1 / _GREY)


def local_mean(x: Tensor) -> Tensor:
    """Over about a sixth of the frame. It is pooled twice, because the Neural Engine takes only small windows."""
    coarse = F.avg_pool2d(F.avg_pool2d(x, 4), max(1, x.shape[2] // 24))
    return F.interpolate(coarse, x.shape[2:], mode="bilinear")


def colour_terms(x: Tensor, around: Tensor) -> Tensor:
    """Nine for a quadratic colour map, and six for a phone's local tone mapping."""
    shifted = torch.cat([x[:, 1:], x[:, :1]], dim=1)
    return torch.cat([x, x * x, x * shifted, around, x * around], dim=1)
