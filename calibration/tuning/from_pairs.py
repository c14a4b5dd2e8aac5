"""Fitting a camera correction to pairs: the new camera's photo should give the old one's features and logits."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cofida_mobile.description import Outputs
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.inference.batches import concatenated
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Output, Student
from cofida_mobile.models.correction import TERMS
from cofida_mobile.training.photos import draw
from cofida_mobile.utils.progress import track

from ..pairs import Pairs
from .correction_space import BLURS, CorrectionSpace, terms_of

STEPS, BATCH = 40, 8
_COLOUR_RATE, _FILTER_RATE = 0.1, 0.4
_STIFFNESS = 1e-4
_START_PAIRS = 64


def fit_to_pairs(student: Student, pairs: Pairs, seed: int) -> tuple[Student, Outputs]:
    """The corrected student, and its outputs for each new photo under a correction that was not fitted to that pair.

    Each half of the pairs is fitted by itself and judged on the other. The two fits are then averaged.
    """
    student = student.requires_grad_(False)
    wanted = Output(*(part.clone() for part in run_network(student, pairs.old)))
    space = CorrectionSpace(pairs.new, torch.full((3, TERMS + 1), _STIFFNESS), unit=0.04)
    halves = np.array_split(np.arange(len(pairs.new)), 2)
    starts, fits, held_out = [], [], []
    for judged, fitted in (halves, halves[::-1]):
        some = fitted[np.argsort(~pairs.aligned[fitted], kind="stable")][:_START_PAIRS]
        starts.append(_colour_map(pairs.new[some], pairs.old[some], bool(pairs.aligned[some].all())))
        fits.append(_refined(student, space, starts[-1], pairs.new[fitted], wanted.rows(torch.tensor(fitted)), seed))
        corrected = student.with_correction(space.correction(fits[-1], starts[-1]))
        held_out.append(run_network(corrected.outputs, pairs.new[judged]))
    correction = space.correction(torch.stack(fits).mean(dim=0), torch.stack(starts).mean(dim=0))
    return student.with_correction(correction), Outputs(*map(Tensor.numpy, concatenated(held_out)))


def _colour_map(new: Pixels, old: Pixels, aligned: bool) -> Tensor:
    """By least squares, on patches where the frames are aligned, and else on each photo's mean."""
    size = new.shape[1] // 2
    shot, wanted = (
        F.adaptive_avg_pool2d(terms_of(photos, stride=2).permute(0, 3, 1, 2), size // 4 if aligned else 1)
        .permute(0, 2, 3, 1).flatten(0, 2).double()
        for photos in (new, old)
    )  # fmt: skip
    gram = shot.T @ shot / len(shot) + _STIFFNESS * (1 if aligned else 10) * torch.eye(TERMS + 1)
    return torch.linalg.solve(gram, shot.T @ (wanted - shot)[:, :3] / len(shot)).float()


def _refined(student: Student, space: CorrectionSpace, start: Tensor, new: Pixels, wanted: Output, seed: int) -> Tensor:
    colour, weights = (torch.zeros(count, requires_grad=True) for count in (space.unknowns - len(BLURS), len(BLURS)))
    rates = [{"params": [colour], "lr": _COLOUR_RATE}, {"params": [weights], "lr": _FILTER_RATE}]
    optimizer = torch.optim.Adam(rates, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    spreads = [part.var(dim=0).mean() + 1e-9 for part in (wanted.v, wanted.logits)]
    for step in track(range(STEPS), "Fitting the correction", STEPS):
        rows = draw(np.arange(len(new)), BATCH, step, seed)
        corrected = student.with_correction(space.correction(torch.cat([colour, weights]), start))
        got = corrected(torch.from_numpy(new[rows]))
        (
            F.mse_loss(got.v, wanted.v[rows]) / spreads[0] + F.mse_loss(got.logits, wanted.logits[rows]) / spreads[1]
        ).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return torch.cat([colour, weights]).detach()
