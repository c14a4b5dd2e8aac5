"""Any timm model, as a map from normalised images to one feature vector each."""

from statistics import fmean

import timm
import torch
from timm.models import MobileNetV3, get_pretrained_cfg
from timm.models.deit import VisionTransformerDistilled
from timm.utils import reparameterize_model
from torch import nn

from ..description import Preprocessing
from ..errors import InputError


def create_backbone(name: str, size: int, pretrained: bool = False, whole: bool = False) -> tuple[nn.Module, int]:
    """The backbone and the length of its feature vector."""
    options: dict = {"img_size": size} if not takes_any_size(name) else {}
    try:
        backbone = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except Exception as error:  # the hub's client raises types of its own, and of its HTTP library
        advice = " Its pretrained weights come from huggingface.co on first use." if pretrained else ""
        raise InputError(f"cannot build the backbone {name}: {str(error).splitlines()[0]}.{advice}") from None
    width = getattr(backbone, "head_hidden_size", backbone.num_features)
    if isinstance(backbone, MobileNetV3) and not whole:
        # The layer after the pooling is ImageNet's classifier, and holds up to half of the weights.
        backbone.conv_head = backbone.norm_head = backbone.act2 = nn.Identity()
        width = backbone.num_features
    assert isinstance(width, int)
    if isinstance(backbone, VisionTransformerDistilled) and whole:
        # Each of its two tokens has a classifier of its own. So padded, the mean of the heads holds both tokens.
        backbone.add_module("head", nn.ZeroPad1d((0, width)))
        backbone.add_module("head_dist", nn.ZeroPad1d((width, 0)))
        width *= 2
    return backbone.to(memory_format=torch.channels_last), width


def can_fold(backbone: nn.Module) -> bool:
    return any(hasattr(module, "reparameterize") or hasattr(module, "fuse") for module in backbone.modules())


def folded(backbone: nn.Module) -> nn.Module:
    """A copy that gives the same features from single convolutions, in place of branches and their BatchNorm."""
    return reparameterize_model(backbone.eval()).to(memory_format=torch.channels_last)


def forget_caches(backbone: nn.Module) -> None:
    """LeViT and its kin keep their attention biases from one call to the next, even those of a trace."""
    for module in backbone.modules():
        getattr(module, "attention_bias_cache", {}).clear()


def preprocessing_for(name: str | tuple[str, ...], size: int) -> Preprocessing:
    """The backbone's own normalisation, averaged over the channels.

    One whole-number mean and one deviation put all 256 pixel values exactly on an int8 grid.
    """
    if not isinstance(name, str):  # each frozen encoder normalises for itself
        return Preprocessing(size=size, mean=0, std=255)
    config = _config(name)
    return Preprocessing(size=size, mean=round(255 * fmean(config.mean)), std=255 * fmean(config.std))


def takes_any_size(name: str) -> bool:
    return not _config(name).fixed_input_size


def _config(name: str) -> timm.models.PretrainedCfg:
    if not timm.is_model(name):
        raise InputError(f"timm has no backbone named {name!r}")
    try:
        return get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        raise InputError(f"timm has no weights named {name!r}") from None
