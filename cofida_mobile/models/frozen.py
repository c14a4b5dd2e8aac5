"""Frozen pretrained encoders, side by side, as a teacher's backbone. Their features are computed once."""

import re
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from .backbone import create_backbone

COMPONENTS = 384  # principal components that are kept


class FrozenEncoder(nn.Module):
    """Images in 0–1 → the mean feature of the whole frame and of its middle, at the last layer and an earlier one."""

    def __init__(self, name: str, size: int, pretrained: bool) -> None:
        super().__init__()
        patch = int(found[1]) if (found := re.search(r"patch(\d+)", name)) else 1
        self.size = patch * round(size / patch)
        self.model: Any = create_backbone(name, self.size, pretrained)[0]
        layers: Any = getattr(self.model, "feature_info", ())
        if not hasattr(self.model, "forward_intermediates") or len(layers) < 2:
            raise InputError(f"{name} does not give its layers' features, so it cannot be a frozen encoder")
        self.layers = [-1 - max(1, len(layers) // 3), -1]
        self.width = 2 * sum(layers[index]["num_chs"] for index in self.layers)

    def forward(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(self.model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        images = F.interpolate((images - mean) / std, self.size, mode="bilinear")
        pooled = []
        for grid in self.model.forward_intermediates(images, indices=self.layers, norm=True, intermediates_only=True):
            side = grid.shape[2]
            middle = slice(margin := min((side + 2) // 4, (side - 1) // 2), side - margin)
            pooled += [grid.mean(dim=(2, 3)), grid[:, :, middle, middle].mean(dim=(2, 3))]
        return torch.cat(pooled, dim=1).float()


class FrozenEncoders(nn.Module):
    mean: Tensor
    basis: Tensor

    def __init__(self, names: Sequence[str], size: int, pretrained: bool) -> None:
        super().__init__()
        encoders = [FrozenEncoder(name, size, pretrained) for name in names]
        self.encoders = nn.ModuleList(encoders).requires_grad_(False).eval()
        pooled = sum(encoder.width for encoder in encoders)
        self.width = min(COMPONENTS, pooled)
        self.register_buffer("mean", torch.zeros(pooled))
        self.register_buffer("basis", torch.zeros(pooled, self.width))

    def pooled(self, images: Tensor) -> Tensor:
        return torch.cat([encoder(images) for encoder in self.encoders], dim=1)

    def project(self, pooled: Tensor) -> Tensor:
        return (pooled - self.mean) @ self.basis

    def forward(self, images: Tensor) -> Tensor:
        return self.project(self.pooled(images))

    def fit_projection(self, pooled: Tensor) -> None:
        """PCA of the standardised features, scaled so that the components' mean variance is 1."""
        deviation, mean = torch.std_mean(pooled, dim=0)
        deviation = deviation + 1e-3 * deviation.mean()
        standard = (pooled - mean) / deviation
        torch.manual_seed(0)
        axes = torch.svd_lowrank(standard, min(self.width + 16, *standard.shape), niter=3)[2][:, : self.width]
        axes = F.pad(axes, (0, self.width - axes.shape[1]))  # with fewer photos than components
        self.mean.copy_(mean)
        self.basis.copy_(axes / deviation[:, None] / (standard @ axes).square().mean().sqrt())
