"""The unknowns of a camera correction, in units that make them alike in effect on these photos."""

import torch
from torch import Tensor

from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.models.correction import KERNEL, TERMS, CameraCorrection, centred, colour_terms, local_mean

BLURS = (0.6, 1.0, 2.0)  # sigma, in pixels. The filter is a weighted sum of these
LINEAR, QUADRATIC, LOCAL, OFFSET = slice(0, 3), slice(3, 9), slice(9, TERMS), TERMS
_FILTER_UNIT = 0.4
_PHOTOS = 64


class CorrectionSpace:
    """A unit step in any unknown moves the colours of `photos` by about `unit`, where the range of colours is 2.

    `stiffness` is 3×(TERMS + 1): for each channel, a value for each colour term and the offset. It keeps a term near
    zero for the colours that the photos do not show, and an infinite one leaves it out. `black` keeps black black.
    """

    def __init__(self, photos: Pixels, stiffness: Tensor, unit: float, black: float = 0) -> None:
        terms, dark = (terms_of(some, stride=8).flatten(0, 2).double() for some in (photos[:_PHOTOS], 0 * photos[:1]))
        free = stiffness[0].isfinite()
        grams = terms.T @ terms / len(terms) + black * dark[0].outer(dark[0]) + stiffness.diag_embed()
        steps = unit * torch.linalg.cholesky(grams[:, free][:, :, free].inverse())
        self._basis = torch.eye(TERMS + 1)[:, free] @ steps.float()
        self.unknowns = 3 * int(free.sum()) + len(BLURS)

    def correction(self, unknowns: Tensor, start: Tensor | float = 0) -> CameraCorrection:
        """`start` is a colour map to add, (TERMS + 1)×3."""
        colour, weights = unknowns.split([self.unknowns - len(BLURS), len(BLURS)])
        kernel = _FILTER_UNIT * torch.einsum("b,bhw->hw", weights, _BLURRING)
        return CameraCorrection(start + torch.einsum("ctk,kc->tc", self._basis, colour.view(-1, 3)), kernel)

    def white_balance(self, gains: Tensor) -> Tensor:
        """The unknowns that multiply each channel by its gain."""
        colour = torch.zeros(3, TERMS + 1)
        colour[:, LINEAR], colour[:, OFFSET] = (gains - 1).diag(), gains - 1
        return torch.cat([(self._basis.pinverse() @ colour[..., None])[..., 0].T.flatten(), torch.zeros(len(BLURS))])


def terms_of(photos: Pixels, stride: int) -> Tensor:
    """N×H×W×(TERMS + 1): the colour terms and a one, at every `stride`th pixel."""
    x = centred(torch.from_numpy(photos).permute(0, 3, 1, 2))
    terms = colour_terms(*(part[..., ::stride, ::stride] for part in (x, local_mean(x))))
    return torch.cat([terms, torch.ones_like(terms[:, :1])], dim=1).permute(0, 2, 3, 1)


def _blurring(sigma: float) -> Tensor:
    """A Gaussian blur less the identity."""
    places = torch.arange(KERNEL) - KERNEL // 2
    bell, spike = (-places.square() / (2 * sigma**2)).softmax(dim=0), (places == 0).float()
    return bell.outer(bell) - spike.outer(spike)


_BLURRING = torch.stack([_blurring(sigma) for sigma in BLURS])
