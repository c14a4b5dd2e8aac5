"""Fitting a camera correction to unlabelled photos, by as much as they bear out.

The correction moves the photos' mean signature towards the model's. A shift that other patients could cause counts for
little, and a prior pulls the correction towards none. That prior has heavy tails: it holds back weak evidence almost
wholly, and strong evidence hardly at all.
"""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.imaging.statistics import MEASURES, measure
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.models.signature import early_statistics
from cofida_mobile.utils.progress import track
from cofida_mobile.utils.threads import in_threads

from ..appearance import NEW_CAMERA, Appearance, whitened
from ..survey import deployed_statistics
from .correction_space import LINEAR, LOCAL, OFFSET, QUADRATIC, TERMS, CorrectionSpace

PHOTOS = 128
ROUNDS = 7
SLOPE_PHOTOS, SLOPE_PIXELS = (4, 16), 4 * 192**2  # more photos where they are small
CLINIC_VARIANCE = 0.03  # how far a clinic's mean lies from everyone's, as a share of the variance between photos
PRIOR = 4
_NUDGE, _SETTLED = 0.2, 0.3
_OWN, _CROSS, _BLACK = 0.003, 0.03, 0.1


def fit_to_signature(student: Student, photos: Pixels) -> Student:
    """By Gauss-Newton. The offset comes from all photos, and its slopes from finite differences on a few."""
    space, chance = _plausible_cameras(photos), 1 / len(photos) + CLINIC_VARIANCE
    # Photo statistics cannot tell which part of an offset is the patients', so they correct a clear one wholly.
    strength, by_chance = (
        (PRIOR * chance, space.unknowns * chance) if student.signature else (chance / 4, NEW_CAMERA**2)
    )
    steps = torch.eye(space.unknowns)

    def offset(unknowns: Tensor, some: Pixels) -> Tensor:
        return _offsets(student.with_correction(space.correction(unknowns)), some).mean(dim=0)

    def cost(unknowns: Tensor, left: Tensor) -> Tensor:
        return left @ left + 2 * strength * (1 + unknowns @ unknowns).sqrt()

    starts = (torch.zeros(space.unknowns), space.white_balance(_grey_world(student, photos)))
    tried = [(start, offset(start, photos)) for start in starts]
    unknowns, left = min(tried, key=lambda pair: cost(*pair).item())
    count = min(len(photos), np.clip(SLOPE_PIXELS // photos.shape[1] ** 2, *SLOPE_PHOTOS))
    for few in track(np.resize(np.arange(len(photos)), (ROUNDS, count)), "Fitting the correction", ROUNDS):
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
    # As James and Stein shrink an estimate: so many unknowns would explain some of any set's offset by chance.
    explained = (tried[0][1].square().sum() - left @ left).clamp(min=1e-9)
    return student.with_correction(space.correction(unknowns * (1 - (by_chance / explained) ** 2).clamp(min=0)))


def _plausible_cameras(photos: Pixels) -> CorrectionSpace:
    """Cameras differ most by a gain for each channel. Local tone mapping cannot be told from the patients."""
    stiffness = torch.zeros(3, TERMS + 1)
    stiffness[:, LINEAR] = torch.full((3, 3), _CROSS).fill_diagonal_(_OWN)
    stiffness[:, QUADRATIC], stiffness[:, LOCAL], stiffness[:, OFFSET] = 0.03, math.inf, 1e-4
    return CorrectionSpace(photos, stiffness, unit=0.05, black=_BLACK)


def _grey_world(student: Student, photos: Pixels) -> Tensor:
    """The gains that give these photos the mean colour that the network is used to."""
    lab = np.array([[Appearance.of(_familiar(student)).lab_mean]], np.float32)
    wanted = 255 * cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)[0, 0]
    return torch.tensor(wanted / (photos[:, ::4, ::4].mean(axis=(0, 1, 2)) + 1), dtype=torch.float32)


def _familiar(student: Student) -> DomainStatistics:
    """Of the photos that the network itself expects, which an earlier correction did not change."""
    known = student.description
    return known.domains.get(known.made_for or "") or deployed_statistics(known)[1]


def _offsets(student: Student, photos: Pixels) -> Tensor:
    """From the deployed photos, in units of their spread. Without a signature, the photo statistics stand in."""
    if signature := student.signature:
        return run_network(lambda pixels: signature(early_statistics(student, pixels)), photos)
    assert student.correction
    reference = _familiar(student)
    corrected = student.correction(torch.from_numpy(photos).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()
    values = np.stack(list(in_threads(measure, corrected.numpy()))) - [reference.mean[name] for name in MEASURES]
    return torch.from_numpy(whitened(reference, values)).float()
