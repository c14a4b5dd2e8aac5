"""The methods that CoFiDA-M is compared with, as stages of the package's own training loop."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cofida_mobile.models import Output, Teacher
from cofida_mobile.recipe import Recipe
from cofida_mobile.training import losses
from cofida_mobile.training.photos import Batch, TrainingPhotos, draw, joined
from cofida_mobile.training.stages.teacher import TeacherStage


class Coral(nn.Module):
    """Deep CORAL (Sun and Saenko 2016): the distance between the two domains' feature covariances."""

    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        return (source.T.cov() - target.T.cov()).square().mean() / 4 * 100  # its usual weight is lost on 960 features


class Mmd(nn.Module):
    """Maximum mean discrepancy (Gretton et al. 2012), under Gaussian kernels round the median distance."""

    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        both = torch.cat([source, target])
        distances = (both[:, None] - both).square().sum(dim=2)
        kernel = sum((-distances / (width * distances.detach().median())).exp() for width in (0.5, 1, 2)) / 3
        sides = torch.cat([torch.ones(len(source)) / len(source), -torch.ones(len(target)) / len(target)]).to(both)
        return sides @ kernel @ sides


class Dann(nn.Module):
    """Ganin et al. 2016: a critic tells the domains apart, and the backbone gets its gradient reversed."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.critic = nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        both, strength = torch.cat([source, target]), 0.1 * math.tanh(5 * progress)
        logits = self.critic((1 + strength) * both.detach() - strength * both)[:, 0]
        return F.binary_cross_entropy_with_logits(logits, (torch.arange(len(both)) >= len(source)).to(logits))


ALIGNMENTS: dict[str, Callable[[int], nn.Module]] = {"DANN": Dann, "CORAL": lambda _: Coral(), "MMD": lambda _: Mmd()}


class AlignmentStage(TeacherStage):
    """The focal loss on source photos, and a penalty on the gap between the two domains' features."""

    def __init__(self, teacher: Teacher, photos: TrainingPhotos, recipe: Recipe, method: str) -> None:
        super().__init__(teacher, photos, recipe)
        self.gap = ALIGNMENTS[method](teacher.width)

    def batch(self, step: int, random: np.random.Generator) -> Batch:
        recipe, pools = self.recipe, enumerate((self.source, self.target))
        chosen = (draw(pool, recipe.batch_size, step, recipe.seed + salt) for salt, pool in pools)
        return joined(*(self.photos.augmented(indices, recipe.weak, random) for indices in chosen))

    def forward(self, batch: Batch, progress: float) -> Tensor:
        v = torch.cat([self.online.features(half) for half in batch.pixels.chunk(2)])  # as the teacher does
        output = self.online.head(v)
        with torch.autocast(output.v.device.type, enabled=False):
            gap = self.gap(*output.v.chunk(2), progress)
        return self.supervision(output, batch) + gap


def tent(teacher: Teacher, photos: TrainingPhotos, target: np.ndarray) -> Teacher:
    """TENT (Wang et al. 2021): one pass over target photos, on their own BatchNorm statistics."""
    adapted = copy.deepcopy(teacher).requires_grad_(True).train()
    norms = [p for module in adapted.modules() if isinstance(module, nn.BatchNorm2d) for p in module.parameters()]
    optimizer = torch.optim.Adam(norms, lr=1e-4)
    for pixels in torch.from_numpy(np.stack(list(photos.cache.each(target)))).split(64):
        log_p = adapted(pixels).logits.log_softmax(dim=1)
        (-(log_p.exp() * log_p).sum(dim=1).mean()).backward(inputs=norms)
        optimizer.step()
        optimizer.zero_grad()
    return adapted.eval()


class PseudoLabelStage(TeacherStage):
    """With a loss that the authors' code has and their paper does not: the average's sure answers serve as labels."""

    def adaptation(self, strong: Output, average: Output, weak: Batch, progress: float) -> Tensor:
        certainty, likeliest = average.logits.softmax(dim=1).max(dim=1)
        sure = certainty >= losses.confidence_threshold(progress, *self.settings.confidence)
        pseudo = losses.focal(strong.logits, likeliest.where(sure, -1), self.alpha, self.recipe.focal_gamma)
        return super().adaptation(strong, average, weak, progress) + (progress >= 6 / 50) * pseudo
