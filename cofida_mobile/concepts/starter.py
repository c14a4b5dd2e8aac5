"""MILK10k's seven concept scores from a small head on the starter's features. It is no part of an export."""

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..checkpoint import load_checkpoint, read_tensors
from ..data import Sample
from ..data.cache import decoded
from ..inference.locate import STARTER
from ..inference.sharding import run_network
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
        return self.head(features(self.student, samples)).sigmoid().numpy()


def features(student: Student, samples: tuple[Sample, ...]) -> Tensor:
    """A concept does not depend on which way up a photo is, so both ways are averaged."""
    photos = decoded(samples, student.preprocessing.size, "Scoring photos")
    return run_network(lambda pixels: (student.features(pixels) + student.features(pixels.flip(1, 2))) / 2, photos)
