"""Teaching a student to say when it cannot assess a photo. It needs only photos that it can assess."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..description import RETAKE_REASONS
from ..imaging.photos import Pixels
from ..imaging.spoiling import spoil, vary
from ..inference.sharding import run_network
from ..models import Student
from ..models.retake import RetakeHead
from ..utils.progress import track
from ..utils.threads import in_threads

FALSE_RETAKES = 0.015  # the share of good photos that may get one
# What each view of a photo shows. No lesion covers the most, so it gets the most views.
_VIEWS = (*("plain", "varied", "no_lesion") * 2, *RETAKE_REASONS)
_EPOCHS, _BATCH = 16, 128


def learn_retake(student: Student, photos: Sequence[Pixels], held_out: Sequence[Pixels], examples: int) -> Student:
    """The student with a retake head, fitted to its frozen features of `examples` good and spoilt views of `photos`.

    A head that it already has is the start. `held_out` are other good photos, which set how readily it asks.
    """

    def view(number: int) -> Pixels:
        random, kind = np.random.default_rng(number), _VIEWS[number % len(_VIEWS)]
        photo = photos[int(random.integers(len(photos)))]
        return photo if kind == "plain" else vary(photo, random) if kind == "varied" else spoil(photo, kind, random)

    features = run_network(
        student.features, track(in_threads(view, range(examples)), "Learning when to retake", examples)
    )
    labels = torch.tensor([1 + RETAKE_REASONS.index(kind) if kind in RETAKE_REASONS else 0 for kind in _VIEWS])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        head = _fitted(student.retake, features, labels[torch.arange(examples) % len(_VIEWS)])
    with torch.no_grad():
        logits = head(run_network(student.features, held_out))
        margins = logits[:, 1:].amax(dim=1) - logits[:, 0]
        head.get_parameter("2.bias")[0] += max(
            0, margins.quantile(1 - FALSE_RETAKES, interpolation="lower").item() + 0.01
        )
    return student.with_retake(head)


@torch.enable_grad()
def _fitted(start: RetakeHead | None, features: Tensor, labels: Tensor) -> RetakeHead:
    """Trained on standardised features. The standardisation is then folded into the first layer."""
    deviation, mean = torch.std_mean(features, dim=0)
    deviation = deviation + 0.1 * deviation.mean() + 1e-6
    standard = (features - mean) / deviation
    head = copy.deepcopy(start).requires_grad_(True) if start else RetakeHead(features.shape[1])
    weight, bias = head.get_parameter("0.weight").data, head.get_parameter("0.bias").data
    if start:
        bias += weight @ mean
        weight *= deviation
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    steps = max(100, _EPOCHS * len(features) // _BATCH)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = (5e-4 if start else 3e-3) * (1 - step / steps)
        rows = torch.randint(len(features), (_BATCH,))
        F.cross_entropy(head(F.dropout(standard[rows], 0.3)), labels[rows], label_smoothing=0.02).backward()
        optimizer.step()
        optimizer.zero_grad()
    weight /= deviation
    bias -= weight @ mean
    return head.eval()
