"""The photos of a run, with their targets, and the batches drawn from them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..data import Dataset
from ..data.cache import PhotoCache
from ..data.labels import class_indices
from ..data.splits import lesion_numbers
from ..description import UNLABELLED, Task
from ..imaging.augment import augment
from ..imaging.photos import Pixels
from ..inference.sharding import CPU, run_network
from ..models import Network, Output, Teacher
from ..recipe import Augmentation

Indices = NDArray[np.intp]
CROP_ROOM = 1.25  # crops come from a larger copy, so that they are no blurrier than a photo in use


class Batch(NamedTuple):
    pixels: Tensor  # N×H×W×3, uint8
    classes: Tensor  # N, or UNLABELLED
    diagnoses: Tensor  # N: the label before the task merged it into a class, or UNLABELLED
    concepts: Tensor  # N×A
    indices: Tensor  # N: which photos these are


class TrainingPhotos:
    def __init__(self, data: Dataset, task: Task | None, size: int) -> None:
        samples = data.samples
        self.data, self.size = data, size
        self.classes = class_indices(data, task) if task else np.full(len(samples), UNLABELLED)
        self.diagnosis_names = sorted({sample.label for sample in samples if sample.label})
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.diagnosis_names)}
        self.diagnoses = np.array([numbers.get(sample.label, UNLABELLED) for sample in samples])
        self.concepts = np.array([sample.concepts for sample in samples], np.float32)
        self.domains = np.array([sample.domain for sample in samples])
        self.lesions = lesion_numbers(data)
        self.labelled = self.classes >= 0
        self.positive = task.is_positive(self.classes) if task else np.zeros(len(samples), bool)
        self.train = np.array([sample.split == "train" for sample in samples])
        self.val = np.array([sample.split == "val" for sample in samples])
        self.cache = PhotoCache(samples, cached_sizes(size))

    def some(self, among: NDArray[np.bool_], count: int) -> Indices:
        """Up to `count` photos at random, and the same ones each time."""
        return np.random.default_rng(0).permutation(np.flatnonzero(among))[:count]

    def pixels(self, among: NDArray[np.bool_], count: int) -> Pixels:
        return np.stack(list(self.cache.each(self.some(among, count))))

    def outputs(self, network: Network, indices: Indices, device: torch.device = CPU) -> Output:
        """For the photos as the network will see them in use."""
        concepts = [self.concepts[indices]] if isinstance(network, Teacher) else []
        return run_network(network, self.cache.each(indices), *concepts, device=device)

    def augmented(
        self, indices: Indices, augmentation: Augmentation, random: np.random.Generator, size: int | None = None
    ) -> Batch:
        photos = (self.cache.get(index, rendition=1) for index in indices)
        return self._batch(augment(photos, augmentation, size or self.size, int(random.integers(2**31))), indices)

    def _batch(self, pixels: np.ndarray, indices: Indices) -> Batch:
        parts = (pixels, self.classes[indices], self.diagnoses[indices], self.concepts[indices], indices)
        return Batch(*map(torch.from_numpy, parts))


def cached_sizes(size: int) -> list[int]:
    return [size, round(CROP_ROOM * size)]


def joined(*batches: Batch) -> Batch:
    return Batch(*map(torch.cat, zip(*batches, strict=True)))


def draw(pool: Indices, count: int, step: int, seed: int) -> Indices:
    """Batch number `step` of an endless series of shuffles. It depends on no earlier call, so a run resumes."""
    rounds, places = np.divmod(np.arange(step * count, (step + 1) * count), len(pool))
    return pool[[_shuffle(len(pool), int(turn), seed)[place] for turn, place in zip(rounds, places, strict=True)]]


@lru_cache(maxsize=8)
def _shuffle(length: int, turn: int, seed: int) -> Indices:
    return np.random.default_rng([seed, turn]).permutation(length)
