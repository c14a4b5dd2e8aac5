"""Adapting with unlabelled photos alone: undo the camera in the first layers, and leave the rest be."""

import numpy as np
import torch
from torch import Tensor, nn

from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.models import Network, Student
from cofida_mobile.models.batchnorm import batchnorm_statistics, early_norms
from cofida_mobile.recipe import Tuning

from ..appearance import Appearance
from ..transforms import transfer_colour

_BATCH = 16
_QUIET = 0.1  # a channel's deviation counts as at least this, so that a dead one is not amplified


def adapt(student: Student, photos: Pixels, camera: Appearance, deployed: Appearance, settings: Tuning) -> None:
    batches = torch.from_numpy(photos).split(_BATCH)
    if settings.correct_colour or not student.description.moments:
        correct_colour(student, photos, camera, deployed)
    match_batchnorm(student, batches, settings.matched_layers)
    minimise_entropy(student, batches, settings.tent_steps)


@torch.no_grad()
def correct_colour(student: Student, photos: Pixels, camera: Appearance, deployed: Appearance) -> None:
    """Fold the RGB matrix and offset that best undo the colour shift into the first convolution."""
    shot = photos[:, ::4, ::4].reshape(-1, 1, 3)
    wanted = transfer_colour(shot, camera, deployed)
    x, y = (student.rescale(torch.from_numpy(pixels[:, 0])).numpy() for pixels in (shot, wanted))
    # A little pull towards the identity, for the colours that skin does not show.
    design = np.vstack([np.column_stack([x, np.ones(len(x))]), np.sqrt(len(x) / 1000) * np.eye(3, 4)])
    fit = torch.from_numpy(np.linalg.lstsq(design, np.vstack([y, np.sqrt(len(x) / 1000) * np.eye(3)]))[0]).float()
    stem = next(module for module in student.backbone.modules() if isinstance(module, nn.Conv2d))
    offset = stem.weight.sum(dim=(2, 3)) @ fit[3]
    stem.weight.copy_(torch.einsum("ochw,ic->oihw", stem.weight, fit[:3]))
    if stem.bias is not None:
        stem.bias += offset
    else:  # then a BatchNorm follows
        next(iter(early_norms(student).values())).get_buffer("running_mean").sub_(offset)


@torch.no_grad()
def match_batchnorm(student: Student, batches: tuple[Tensor, ...], layers: int) -> None:
    """Re-estimate BatchNorm, so that each layer sees of this camera what it saw of the deployed domain.

    Replacing the running statistics outright would also undo the difference between that domain and the
    rest of the training data. Deep layers are left alone: theirs follow the mix of diagnoses.
    """
    norms = early_norms(student)
    for name, wanted in list(student.description.moments.items())[:layers]:
        found, norm = batchnorm_statistics(student, batches, [name])[name], norms[name]
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        unit = (variance + norm.eps).sqrt()
        ratio = ((torch.tensor(found.std) ** 2 + _QUIET**2) / (torch.tensor(wanted.std) ** 2 + _QUIET**2)).sqrt()
        mean += unit * (torch.tensor(found.mean) - ratio * torch.tensor(wanted.mean))
        variance.copy_((unit * ratio) ** 2 - norm.eps)


def minimise_entropy(network: Network, batches: tuple[Tensor, ...], steps: int) -> None:
    """TENT (Wang et al. 2021): make the predictions more confident, by the normalisation layers' gains and shifts."""
    kinds = (nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)
    parameters = [p for module in network.backbone.modules() if isinstance(module, kinds) for p in module.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=1e-4)
    for step in range(steps):
        log_p = network(batches[step % len(batches)]).logits.log_softmax(dim=1)
        (-(log_p.exp() * log_p).sum(dim=1).mean()).backward(inputs=parameters)
        optimizer.step()
        optimizer.zero_grad()
