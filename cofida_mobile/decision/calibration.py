"""Temperature scaling, which turns a network's logits into calibrated probabilities."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..description import Calibration
from ..utils.lbfgs import minimise


def fit_calibration(logits: Tensor, classes: Tensor) -> Calibration:
    """One temperature and a bias for each class, which undo the focal loss's distortion of probabilities."""
    logits = logits.double()
    log_scale = torch.zeros((), dtype=torch.float64, requires_grad=True)
    bias = torch.zeros(logits.shape[1], dtype=torch.float64, requires_grad=True)

    def loss() -> Tensor:
        # The prior keeps a small validation set that separates perfectly from sending the scale to infinity.
        prior = 2 * log_scale.square() + bias.square().sum() / 2
        return F.cross_entropy(log_scale.exp() * logits + bias, classes, reduction="sum") + prior

    minimise(loss, [log_scale, bias])
    return Calibration(scale=log_scale.exp().item(), bias=tuple(bias.tolist()))
