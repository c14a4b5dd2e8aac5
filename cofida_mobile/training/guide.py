"""What the concept scores alone say of each photo. They cross a gap between domains better than pixels do."""

import numpy as np
import torch
from torch import Tensor

from ..utils.lbfgs import minimise
from . import losses
from .photos import TrainingPhotos


def concept_guide(photos: TrainingPhotos, alpha: Tensor, gamma: float) -> Tensor:
    """N×classes logits of a linear model, fitted with the networks' own loss so that it shares their scale."""
    scores = torch.from_numpy(photos.concepts).logit(eps=1e-3)
    for domain in np.unique(photos.domains[photos.train]):
        rows = photos.domains == domain
        centred = scores - scores[rows & photos.train].nanmean(dim=0)
        deviation = centred[rows & photos.train].square().nanmean(dim=0).sqrt()
        scores[rows] = centred[rows] / deviation.clamp(min=1e-3)
    inputs = torch.column_stack([scores.nan_to_num(0), torch.ones(len(scores))])
    known = torch.from_numpy(photos.train & photos.labelled)
    weight = torch.zeros(inputs.shape[1], len(alpha), requires_grad=True)

    def loss() -> Tensor:
        fitted = losses.focal(inputs[known] @ weight, torch.from_numpy(photos.classes)[known], alpha, gamma)
        return fitted * known.sum() + weight.square().sum() / 2

    minimise(loss, [weight])
    return inputs @ weight.detach()
