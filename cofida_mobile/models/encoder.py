"""Pixels → features: the part of a network that pre-training shapes."""

from torch import Tensor, nn

from ..description import Preprocessing
from .backbone import create_backbone
from .frozen import FrozenEncoders


class Encoder(nn.Module):
    def __init__(
        self,
        backbone: str | tuple[str, ...],
        preprocessing: Preprocessing,
        pretrained: bool = False,
        whole: bool = False,
    ) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self.backbone: nn.Module
        if isinstance(backbone, str):
            self.backbone, self.width = create_backbone(backbone, preprocessing.size, pretrained, whole)
        else:
            self.backbone = frozen = FrozenEncoders(backbone, preprocessing.size, pretrained)
            self.width = frozen.width

    def rescale(self, pixels: Tensor, planar: bool = False) -> Tensor:
        """Channels come last, unless `planar`."""
        mean, std, values = self.preprocessing.mean, self.preprocessing.std, pixels.float()
        if isinstance(mean, tuple) or isinstance(std, tuple):
            shift, spread = (_over_channels(values, each, planar) for each in (mean, std))
            return (values - shift) * (1 / spread)
        return (values - mean) * (1 / std)

    def normalise(self, pixels: Tensor) -> Tensor:
        """N×H×W×3 in 0–255 → N×3×H×W, which is then channels-last in memory."""
        return self.rescale(pixels).permute(0, 3, 1, 2)

    def blank(self, count: int = 1) -> Tensor:
        """Normalised images to trace or size the backbone with."""
        size = self.preprocessing.size
        return self.normalise(next(self.parameters()).new_zeros(count, size, size, 3))

    def features(self, pixels: Tensor) -> Tensor:
        return self.backbone(self.normalise(pixels)).float()


def _over_channels(images: Tensor, values: float | tuple[float, ...], planar: bool) -> Tensor:
    """With channels last it is a whole row: XNNPACK would broadcast three values with a call for each pixel."""
    return (
        images.new_tensor(values).view(-1, 1, 1)
        if planar
        else images.new_tensor([values] * images.shape[-2]).view(images.shape[-2], -1)
    )
