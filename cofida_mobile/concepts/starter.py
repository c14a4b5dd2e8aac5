"""MILK10k's seven concept scores from a small head on the starter's features. It is no part of an export."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..checkpoint import load_checkpoint, read_tensors
from ..data import Sample
from ..data.cache import batched, decode_all
from ..inference.locate import STARTER
from ..models import Student
from ..utils.records import Stored

HEAD = STARTER.with_name("concepts.safetensors")
TERMS = "Concept scores from a model trained on MILK10k (CC BY-NC 4.0): non-commercial use only."


class HeadDescription(Stored):
    student: str  # the identity of the model whose features it reads
    names: tuple[str, ...]


class StarterScorer:
    terms: tuple[str, ...] = (TERMS,)

    def __init__(self) -> None:
        weights, text = read_tensors(HEAD)
        self.names = HeadDescription.parse(text, HEAD).names
        self.student = load_checkpoint(STARTER).student
        self.head = nn.Linear(self.student.width, len(self.names))  # gives the scores' logits
        self.head.load_state_dict(weights)

    @torch.no_grad()
    def scores(self, samples: tuple[Sample, ...]) -> NDArray:
        return np.concatenate([self.head(v).sigmoid().numpy() for v in features(self.student, samples)])


def features(student: Student, samples: tuple[Sample, ...]) -> Iterator[Tensor]:
    """In batches. A concept does not depend on which way up a photo is, so both ways are averaged."""
    photos = (pixels for (pixels,) in decode_all(samples, [student.preprocessing.size], "Scoring photos"))
    for batch in map(torch.from_numpy, batched(photos)):
        yield (student.features(batch) + student.features(batch.flip(1, 2))) / 2
