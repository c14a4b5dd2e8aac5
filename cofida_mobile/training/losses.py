"""The losses of CoFiDA-M (Sultana et al.), numbered as in the paper."""

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_mean(losses: Tensor, mask: Tensor) -> Tensor:
    """The mean of the N `losses` that `mask` selects; zero where it selects none."""
    return (losses * mask).sum() / mask.sum().clamp(min=1)


def focal(logits: Tensor, labels: Tensor, alpha: Tensor, gamma: float) -> Tensor:
    """Eq. 8, over the rows that have a label. `alpha` holds a weight for each class."""
    classes = labels.clamp(min=0)
    log_p = -F.cross_entropy(logits, classes, reduction="none")
    doubt = (1 - log_p.exp()).clamp(min=1e-8)  # at 0, a gamma below 1 has no gradient
    return masked_mean(-alpha[classes] * doubt**gamma * log_p, labels >= 0)


def orthogonality(edit: Tensor, weight: Tensor) -> Tensor:
    """Eq. 9, with the classifier's first layer as `weight` (hidden×d): the last cannot multiply the edit."""
    return (edit @ weight.T @ weight).float().square().mean()


def edit_norm(edit: Tensor, limit: float) -> Tensor:
    """Eq. 10."""
    return (torch.linalg.vector_norm(edit, dim=1) - limit).relu().mean()


def kl(target_logits: Tensor, logits: Tensor, temperature: float) -> Tensor:
    """KL(target ‖ prediction) of each row, both softened or sharpened by `temperature`."""
    log_target, log_p = ((values / temperature).log_softmax(dim=1) for values in (target_logits, logits))
    return (log_target.exp() * (log_target - log_p)).sum(dim=1)


def symmetric_kl(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    """Eq. 12, for each row."""
    return (kl(a, b, temperature) + kl(b, a, temperature)) / 2


def squared_error(a: Tensor, b: Tensor) -> Tensor:
    """Eq. 13, for each row."""
    return (a.float() - b.float()).square().mean(dim=1)


def distillation(teacher_logits: Tensor, student_logits: Tensor, temperature: float) -> Tensor:
    """The first term of Eq. 16, in Hinton's direction."""
    return kl(teacher_logits, student_logits, temperature).mean() * temperature**2


def confidence_threshold(progress: float, start: float, end: float) -> float:
    """Falls linearly over the first third of the run."""
    return start + (end - start) * min(1.0, 3 * progress)


def ramp(progress: float, start: float, end: float) -> float:
    """0 until `start`, and then rising linearly to 1 at `end`."""
    return 1.0 if progress >= end else max(0.0, progress - start) / max(end - start, 1e-9)
