"""The loss on a new camera's labels: cross-entropy (Eq. 3 of the guided-tuning paper), with two safeguards."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cofida_mobile.description import OUTSIDE_POSITIVE, UNLABELLED, Task


class LabelLoss(nn.Module):
    """A label that has no class, such as "benign" among eleven diagnoses, asks for any class on its side.

    A positive class that no photo shows is left out of the softmax. Fifty labels may hold no melanoma, and must not
    teach that there is none.
    """

    allowed: Tensor
    weights: Tensor
    unshown: Tensor

    def __init__(self, task: Task, classes: NDArray, balance: float) -> None:
        super().__init__()
        positive = task.is_positive(np.arange(len(task.classes)))
        # The last three rows are for OUTSIDE_POSITIVE, OUTSIDE and UNLABELLED, which are negative indices.
        allowed = np.vstack([np.eye(len(positive), dtype=bool), positive, ~positive, np.ones_like(positive)])
        counts = np.bincount(classes[classes != UNLABELLED] % len(allowed), minlength=len(allowed))
        weights = (counts + 1.0) ** -balance
        self.register_buffer("allowed", torch.from_numpy(allowed))
        self.register_buffer(
            "weights", torch.from_numpy(weights * counts.sum() / max(float(weights @ counts), 1e-9)).float()
        )
        unshown = positive & (counts[: len(positive)] == 0) & (counts[OUTSIDE_POSITIVE] == 0)
        self.register_buffer("unshown", torch.from_numpy(unshown))

    def forward(self, logits: Tensor, classes: Tensor) -> Tensor:
        """For each row."""
        log_p = logits.masked_fill(self.unshown, -1e4).log_softmax(dim=1)
        return -self.weights[classes] * log_p.masked_fill(~self.allowed[classes], -1e4).logsumexp(dim=1)
