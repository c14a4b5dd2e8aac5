"""What the teacher's and the student's stage share: supervision, a moving average and validation."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from timm.utils import ModelEmaV3
from torch import Tensor, nn

from ...description import UNLABELLED
from ...evaluation.metrics import auroc
from ...models import Network, Output, Teacher
from ...recipe import Learner, Recipe
from .. import losses, processes
from ..loop import Stage
from ..photos import Batch, TrainingPhotos


def run_on(network: Network, batch: Batch) -> Output:
    return network(batch.pixels, batch.concepts) if isinstance(network, Teacher) else network(batch.pixels)


def moving_average[N: nn.Module](online: N, decay: float) -> tuple[N, Callable[[int], None]]:
    """The EMA of the weights and BatchNorm statistics, and the function that updates it after a step.

    The decay warms up as (1 + step) / (10 + step). At 0.999 from the start, a short run would keep its first weights.
    """
    average: Any = ModelEmaV3(online, decay, use_warmup=True, warmup_gamma=9, warmup_power=1)
    return average.module.requires_grad_(False), lambda step: average.update(online, step + 2)


class LearnerStage(Stage):
    metric = "AUROC"
    result: Network
    alpha: Tensor

    def __init__(self, network: Network, photos: TrainingPhotos, recipe: Recipe, settings: Learner) -> None:
        super().__init__()
        self.photos, self.recipe, self.settings = photos, recipe, settings
        self.online = network
        self.result, self._update_average = moving_average(network, settings.ema)
        self.register_buffer("alpha", class_weights(photos, network, recipe.focal_alpha, settings.class_balance))
        # Side tasks that shape the features. Their heads exist in training only.
        more_labels = len(photos.diagnosis_names) > len(network.description.task.classes)
        self.diagnosis_head = nn.Linear(network.width, len(photos.diagnosis_names)) if more_labels else None
        concepts = photos.concepts.shape[1]
        self.concept_head = nn.Linear(network.width, concepts) if concepts else None

    def supervision(self, output: Output, batch: Batch) -> Tensor:
        settings = self.settings
        loss = settings.label_weight * losses.focal(output.logits, batch.classes, self.alpha, self.recipe.focal_gamma)
        if self.diagnosis_head:
            logits = self.diagnosis_head(output.u).float()
            each = F.cross_entropy(
                logits, batch.diagnoses, ignore_index=UNLABELLED, reduction="none", label_smoothing=0.05
            )
            loss = loss + settings.diagnosis_weight * losses.masked_mean(each, batch.diagnoses != UNLABELLED)
        if self.concept_head:
            wanted = batch.concepts.logit(eps=1e-3)  # NaN where a data set has no such score
            each = (self.concept_head(output.v).float() - wanted.nan_to_num(0)).square()
            loss = loss + settings.concept_weight * losses.masked_mean(each, ~wanted.isnan())
        return loss

    def train(self, mode: bool = True) -> Self:
        """Only the online network drops out and updates BatchNorm; the others are targets."""
        super().train(False)
        self.online.train(mode)
        return self

    def after_step(self, step: int) -> None:
        self._update_average(step)

    def validate(self) -> float:
        """The mean AUROC of the domains that have both classes, else that of all photos together."""
        photos = self.photos
        indices = np.flatnonzero(photos.val & photos.labelled)
        logits = processes.shared_out(partial(photos.outputs, self.result, device=self.alpha.device), indices).logits
        scores = self.result.description.task.scores(logits.softmax(dim=1).nan_to_num().numpy())
        positive, domains = photos.positive[indices], photos.domains[indices]
        each = [auroc(positive[domains == name], scores[domains == name]) for name in np.unique(domains)]
        return float(np.mean([value for value in each if value is not None] or [auroc(positive, scores) or 0]))


def class_weights(photos: TrainingPhotos, network: Network, positive_weight: float, balance: float = 1) -> Tensor:
    """Focal α: as the recipe states it for two classes, by inverse frequency for more."""
    task = network.description.task
    if len(task.classes) == 2:
        return torch.tensor([positive_weight if c in task.positive else 1 - positive_weight for c in task.classes])
    counts = np.bincount(photos.classes[photos.train & photos.labelled], minlength=len(task.classes)).clip(min=1)
    # Scaled so that the average photo weighs about what it does with two classes.
    weights = counts ** -float(balance)
    return torch.tensor(weights * counts.sum() / (weights @ counts) / 4, dtype=torch.float32)
