"""Fitting a camera correction to unlabelled photos, by as much as they bear out.

The correction moves the photos' mean signature towards the model's. A shift that other patients could cause counts for
little, and a prior pulls the correction towards none. That prior has heavy tails: it holds back weak evidence almost
wholly, and strong evidence hardly at all.
"""

import math

import numpy as np
import torch
from torch import Tensor

from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.imaging.statistics import MEASURES, measure
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.models.signature import early_statistics
from cofida_mobile.utils.progress import track
from cofida_mobile.utils.threads import in_threads

from ..appearance import whitened
from ..survey import deployed_statistics
from .correction_space import LINEAR, LOCAL, OFFSET, QUADRATIC, TERMS, CorrectionSpace

PHOTOS = 128
ROUNDS = 6
SLOPE_PHOTOS = 4
CLINIC_VARIANCE = 0.03  # how far a clinic's mean lies from everyone's, as a share of the variance between photos
PRIOR = 8
_NUDGE, _SETTLED = 0.2, 0.3


def fit_to_signature(student: Student, photos: Pixels) -> Student:
    """By Gauss-Newton. The offset comes from all photos, and its slopes from finite differences on a few."""
    stiffness = torch.zeros(TERMS + 1)
    # Local tone mapping cannot be told from the patients without pairs.
    stiffness[LINEAR], stiffness[QUADRATIC], stiffness[LOCAL], stiffness[OFFSET] = 0.01, 0.03, math.inf, 1e-4
    space = CorrectionSpace(photos, stiffness, unit=0.05)
    strength, steps = PRIOR * (1 / len(photos) + CLINIC_VARIANCE), torch.eye(space.unknowns)

    def offset(unknowns: Tensor, some: Pixels) -> Tensor:
        return _offsets(student.with_correction(space.correction(unknowns)), some).mean(dim=0)

    def cost(unknowns: Tensor, left: Tensor) -> Tensor:
        return left @ left + 2 * strength * (1 + unknowns @ unknowns).sqrt()

    unknowns = torch.zeros(space.unknowns)
    left = offset(unknowns, photos)
    for few in track(np.resize(np.arange(len(photos)), (ROUNDS, SLOPE_PHOTOS)), "Fitting the correction", ROUNDS):
        here = offset(unknowns, photos[few])
        slopes = torch.stack([offset(unknowns + _NUDGE * step, photos[few]) - here for step in steps]) / _NUDGE
        goal = unknowns
        for _ in range(10):  # the prior's weight depends on the solution
            weight = strength / (1 + goal @ goal).sqrt()
            goal = torch.linalg.solve(slopes @ slopes.T + weight * steps, slopes @ (unknowns @ slopes - left))
        settled = (goal - unknowns).norm() < _SETTLED
        for trial in (unknowns.lerp(goal, share) for share in (1, 0.5, 0.2)):  # a few photos' slopes may overshoot
            if cost(trial, found := offset(trial, photos)) < cost(unknowns, left):
                unknowns, left = trial, found
                break
        if settled:
            break
    return student.with_correction(space.correction(unknowns))


def _offsets(student: Student, photos: Pixels) -> Tensor:
    """From the deployed photos, in units of their spread. Without a signature, the photo statistics stand in."""
    if signature := student.signature:
        return run_network(lambda pixels: signature(early_statistics(student, pixels)), photos)
    assert student.correction
    reference = deployed_statistics(student.description)[1]
    corrected = student.correction(torch.from_numpy(photos).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()
    values = np.stack(list(in_threads(measure, corrected.numpy()))) - [reference.mean[name] for name in MEASURES]
    return torch.from_numpy(whitened(reference, values)).float()
