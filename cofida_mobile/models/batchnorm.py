"""What a network's first BatchNorm layers see. These follow the camera, and hardly the diagnosis."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import islice

import torch
from torch import Tensor, nn

from ..description import BatchNormStatistics
from .network import Network

LAYERS = 12


def early_norms(network: Network) -> dict[str, nn.BatchNorm2d]:
    norms = ((name, module) for name, module in network.backbone.named_modules() if isinstance(module, nn.BatchNorm2d))
    return dict(islice(norms, LAYERS))


@torch.no_grad()
def batchnorm_statistics(
    network: Network, batches: Iterable[Tensor], names: Iterable[str] = ()
) -> dict[str, BatchNormStatistics]:
    """Each channel's mean and deviation in units of its layer's running statistics. Default: every early layer."""
    norms = early_norms(network)
    norms = {name: norms[name] for name in names} or norms
    sums: dict[nn.Module, Tensor] = {}

    def record(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3), correction=0)
        parts = torch.stack([torch.ones_like(mean), mean, variance + mean.square()]).double()
        sums[norm] = sums.get(norm, 0) + len(inputs[0]) * parts
        waiting.discard(norm)
        if not waiting:
            raise _Enough

    with ExitStack() as hooks:
        for norm in norms.values():
            hooks.enter_context(norm.register_forward_pre_hook(record))
        for pixels in batches if norms else ():
            waiting: set[nn.Module] = set(norms.values())
            with suppress(_Enough):
                network.features(pixels)

    statistics = {}
    for name, norm in norms.items():
        assert norm.running_mean is not None and norm.running_var is not None
        _, mean, square = sums[norm] / sums[norm][0]
        unit = (norm.running_var + norm.eps).sqrt()
        shift, spread = (mean - norm.running_mean) / unit, (square - mean.square()).clamp(min=0).sqrt() / unit
        statistics[name] = BatchNormStatistics(
            mean=shift.round(decimals=3).tolist(), std=spread.round(decimals=3).tolist()
        )
    return statistics


class _Enough(Exception):
    """Ends a forward pass after the last layer of interest."""
