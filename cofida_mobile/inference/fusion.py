"""Each convolution, its BatchNorm and its activation as one oneDNN call, with weights that are laid out once.

It is the same fp32 arithmetic in about half the time. `torch.compile` would do this too, but takes longer to compile
than most jobs take to run.
"""

import copy
from contextlib import ExitStack

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from ..models import Network
from ..models.backbone import forget_caches

TOLERANCE = 1e-4  # of the largest feature
_ONEDNN_ACTIVATIONS: dict[type, tuple[str, list[float]]] = {
    nn.ReLU: ("relu", []),
    nn.ReLU6: ("hardtanh", [0, 6]),
    nn.SiLU: ("swish", []),
    nn.Hardswish: ("hardswish", []),
}


@torch.no_grad()
def fused[N: Network](network: N) -> N:
    """A twin for inference on the CPU, which does not follow later changes to the backbone's weights.

    Where fusing would change the features, as when a shortcut also reads a convolution, it is the network itself.
    """
    if not torch.backends.mkldnn.is_available():
        return network
    size = network.preprocessing.size
    probe = torch.randint(256, (1, size, size, 3), generator=torch.Generator().manual_seed(0))
    forget_caches(network.backbone)
    twin = network.changed()
    twin.backbone = copy.deepcopy(network.backbone, {id(weight): weight for weight in network.backbone.parameters()})
    wanted, pairs = _features_and_pairs(twin, probe)
    names = {module: name for name, module in twin.backbone.named_modules()}
    for convolution, norm in pairs.items():
        twin.backbone.set_submodule(names[convolution], FusedConvolution(convolution, norm))
        twin.backbone.set_submodule(names[norm], nn.Identity())
    return twin if (twin.features(probe) - wanted).abs().max() <= TOLERANCE * wanted.abs().max() else network


class FusedConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
        weight, bias = fuse_conv_bn_weights(convolution.weight, convolution.bias, *statistics)
        geometry = (convolution.padding, convolution.stride, convolution.dilation, convolution.groups)
        packed = torch.ops.mkldnn._reorder_convolution_weight(weight.detach(), *geometry)
        activation = getattr(norm, "act", nn.Identity())  # timm's BatchNorm holds its own
        inside = _ONEDNN_ACTIVATIONS.get(type(activation))
        self.arguments = (packed, bias.detach(), *geometry, *(inside or ("none", [])), "")
        self.after = nn.Identity() if inside else activation

    def forward(self, x: Tensor) -> Tensor:
        return self.after(torch.ops.mkldnn._convolution_pointwise(x, *self.arguments))


def _features_and_pairs(network: Network, pixels: Tensor) -> tuple[Tensor, dict[nn.Conv2d, nn.BatchNorm2d]]:
    """Runs the network, and notes each BatchNorm that reads a plain convolution's output."""
    makers: dict[Tensor, nn.Conv2d] = {}
    pairs: dict[nn.Conv2d, nn.BatchNorm2d] = {}

    def note(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if type(module) is nn.Conv2d and module.padding_mode == "zeros":
            makers[output] = module
        elif isinstance(module, nn.BatchNorm2d) and inputs[0] in makers:
            pairs[makers[inputs[0]]] = module

    with ExitStack() as hooks:
        for module in network.backbone.modules():
            if type(module) in (nn.Conv2d, nn.BatchNorm2d, BatchNormAct2d):
                hooks.enter_context(module.register_forward_hook(note))
        return network.features(pixels), pairs
