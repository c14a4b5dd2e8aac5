"""The retake head: from the backbone's features, whether a photo cannot be assessed, and why."""

from torch import nn

from ..description import RETAKE_REASONS

HIDDEN = 64


class RetakeHead(nn.Sequential):
    """Gives logits: for no retake, and then for each of RETAKE_REASONS."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1 + len(RETAKE_REASONS)))
