"""Contrastive pre-training: views of one photo attract, and other photos repel. It needs no labels."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ...evaluation.robustness import STRENGTHS, amount_at
from ...imaging.degradations import degrade
from ...models.encoder import Encoder
from ...recipe import Recipe
from .. import processes
from ..loop import Stage
from ..photos import TrainingPhotos, draw

PROJECTION = 128
DEGRADATIONS = ["gaussian_blur", "noise", "illumination", "motion_blur", "overexposure"]


def multi_positive_info_nce(embeddings: Tensor, temperature: float) -> Tensor:
    """`embeddings` is views × photos × d. Each view picks its siblings out of all other rows.

    This is Eq. 2 of the guided-tuning paper, with the positive in the denominator and no self-pair.
    """
    views, photos, _ = embeddings.shape
    z = F.normalize(embeddings.flatten(0, 1).float(), dim=1)
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    log_p = ((z @ z.T).float() / temperature).masked_fill(itself, -torch.inf).log_softmax(dim=1)
    photo = torch.arange(photos, device=z.device).repeat(views)
    return -log_p[(photo[:, None] == photo) & ~itself].mean()


class MirroredDecoder(nn.Sequential):
    """The backbone's stages in reverse, each doubling the resolution, back to an image."""

    def __init__(self, backbone: Any) -> None:
        stages = {stage["reduction"]: stage["num_chs"] for stage in getattr(backbone, "feature_info", ())}
        if len(stages) < 2:
            raise InputError("reconstruction_weight needs a convolutional backbone; set it to 0")
        widths = [backbone.num_features, *(stages[key] for key in sorted(stages, reverse=True))]
        blocks = [
            nn.Sequential(nn.Conv2d(a, b, 3 if a < 256 else 1, padding="same"), nn.ReLU(), nn.Upsample(scale_factor=2))
            for a, b in pairwise(widths)
        ]
        super().__init__(*blocks, nn.Conv2d(widths[-1], 3, 1))


class ContrastiveStage(Stage):
    name = "Pretraining"
    result: Encoder

    def __init__(self, encoder: Encoder, photos: TrainingPhotos, recipe: Recipe) -> None:
        super().__init__()
        self.result, self.photos, self.recipe, self.settings = encoder, photos, recipe, recipe.pretrain
        self.projector = nn.Sequential(
            nn.Linear(encoder.width, 2 * PROJECTION), nn.ReLU(), nn.Linear(2 * PROJECTION, PROJECTION)
        )
        self.decoder = MirroredDecoder(encoder.backbone) if self.settings.reconstruction_weight else None
        self.pool = np.flatnonzero(photos.train)
        self.count = min(recipe.batch_size, len(self.pool))
        self.steps_per_epoch = math.ceil(len(self.pool) / self.count)

    def batch(self, step: int, random: np.random.Generator) -> Tensor:
        """(1 + views) × photos × H × W × 3: the originals, then strong views with one degradation each."""
        chosen = draw(self.pool, self.count, step, self.recipe.seed)
        stacks = [np.stack([self.photos.cache.get(index) for index in chosen])]
        for _ in range(self.settings.views):
            views = self.photos.augmented(chosen, self.recipe.strong, random).pixels.numpy()
            kinds = random.choice(DEGRADATIONS, len(views))
            amounts = [amount_at(kind, random.uniform(0, STRENGTHS[kind][-1]), self.photos.size) for kind in kinds]
            stacks.append(np.stack([degrade(*job, random) for job in zip(views, kinds, amounts, strict=True)]))
        return torch.from_numpy(np.stack(stacks))

    def forward(self, batch: Tensor, progress: float) -> Tensor:
        backbone: Any = self.result.backbone
        images = self.result.normalise(batch.flatten(0, 1))
        maps = backbone.forward_features(images)
        embeddings = self.projector(backbone.forward_head(maps)).unflatten(0, batch.shape[:2])
        loss = multi_positive_info_nce(processes.gathered(embeddings.float(), dim=1), self.settings.temperature)
        if self.decoder is None:
            return loss
        rebuilt = F.interpolate(self.decoder(maps[: self.count]).float(), images.shape[2:])
        return loss + self.settings.reconstruction_weight * F.mse_loss(rebuilt, images[: self.count])
