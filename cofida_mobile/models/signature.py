"""A camera signature: what a backbone's first convolutions see of the photos that it is deployed on.

Those layers respond to colour, sharpness and noise. The signature also knows how much that response varies from one
patient to the next, so a difference can be weighed: other patients, or another camera?
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .encoder import Encoder

CONVOLUTIONS = 5
COMPONENTS = 128
_LEAST_VARIANCE = 0.02


class Signature(nn.Module):
    """Maps `early_statistics` to their offset from the deployed photos' mean, in units of the spread between photos."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("whitening", torch.zeros(width, COMPONENTS))

    @classmethod
    def of(cls, statistics: Tensor, groups: Iterable[Tensor]) -> Self:
        """`groups` picks the rows of each diagnosis and skin tone. A shift in their directions counts for less."""
        deviation, mean = torch.std_mean(statistics.double(), dim=0, correction=0)
        deviation = deviation + 1e-3 * deviation.mean() + 1e-9
        standard = (statistics - mean) / deviation
        rows = torch.vstack([standard / len(standard) ** 0.5, *(standard[group].mean(dim=0) for group in groups)])
        _, spreads, directions = torch.linalg.svd(rows, full_matrices=False)
        kept = min(COMPONENTS, len(mean), max(1, len(standard) // 3))  # few photos understate the small spreads
        signature = cls(len(mean))
        signature.mean.copy_(mean)
        whitening = directions[:kept].T / (spreads[:kept].square() + _LEAST_VARIANCE).sqrt()
        signature.whitening[:, :kept] = whitening / deviation[:, None]
        return signature

    def forward(self, statistics: Tensor) -> Tensor:
        return (statistics - self.mean) @ self.whitening


def early_statistics(network: Encoder, pixels: Tensor) -> Tensor:
    """For each photo, the mean and deviation of each channel of the first convolutions. No later layer is run."""
    count = min(CONVOLUTIONS, sum(isinstance(module, nn.Conv2d) for module in network.backbone.modules()))
    images = network.normalise(pixels)
    with suppress(_Enough), _Recording(count) as recording:
        network.backbone(images)
    return torch.cat(recording.statistics or [images.mean(dim=(2, 3))], dim=1)


class _Enough(Exception):
    pass


class _Recording(TorchFunctionMode):
    """Unlike a module's hook, this sees only its own thread."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count, self.statistics = count, list[Tensor]()

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.conv2d:
            places = result.float().permute(0, 2, 3, 1).flatten(1, 2)
            mean = places.mean(dim=1)
            self.statistics += [mean, (places.square().mean(dim=1) - mean.square()).clamp(min=1e-6).sqrt()]
            if len(self.statistics) == 2 * self.count:
                raise _Enough
        return result
