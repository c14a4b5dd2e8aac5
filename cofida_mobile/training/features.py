"""A frozen teacher's features: computed once, kept with the run, and then trained on in place of pixels."""

import hashlib
import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import safetensors
import torch
from accelerate import Accelerator
from torch import Tensor

from ..checkpoint import write_tensors
from ..inference.sharding import CPU, run_network
from ..models import Network, Output, Teacher
from ..models.frozen import FrozenEncoders
from ..recipe import Augmentation
from ..utils.progress import track
from . import processes
from .photos import Batch, Indices, TrainingPhotos

CHUNK = 256  # photos in a file, and so the most that an interruption costs
PCA_PHOTOS = 8192


class FeatureStore:
    """The encoders' pooled features of each photo. New files go to the first folder; the others are only read."""

    def __init__(self, encoders: FrozenEncoders, photos: TrainingPhotos, folders: Sequence[Path]) -> None:
        weights = hashlib.sha256(str(photos.size).encode())
        for tensor in encoders.encoders.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy())
        self._folders = [folder / f"features-{weights.hexdigest()[:16]}" for folder in folders]
        self._keys = [f"{sample.digest} {sample.box}" for sample in photos.data.samples]
        self._files: dict[str, Path] = {}
        for path in (path for folder in self._folders for path in folder.glob("*.safetensors") if processes.MAIN):
            with safetensors.safe_open(path, "pt") as file:
                self._files |= dict.fromkeys(file.keys(), path)

    def lacking(self, indices: Indices) -> Indices:
        return np.array([index for index in indices if self._keys[index] not in self._files], np.intp)

    def add(self, indices: Indices, pooled: Tensor) -> None:
        rows = {self._keys[index]: row.clone() for index, row in zip(indices, pooled, strict=True)}
        write_tensors(path := self._folders[0] / f"{secrets.token_hex(8)}.safetensors", rows, '{"format": 2}')
        self._files |= dict.fromkeys(rows, path)

    def get(self, indices: Indices) -> Tensor:
        keys = [self._keys[index] for index in indices]
        rows: dict[str, Tensor] = {}
        for path in {self._files[key] for key in keys}:
            with safetensors.safe_open(path, "pt") as file:
                rows |= {key: file.get_tensor(key) for key in keys if self._files[key] == path}
        return torch.stack([rows[key] for key in keys])


class CachedFeatures(TrainingPhotos):
    """The photos, as a teacher without its encoders takes them. Noise on the features stands in for augmentation."""

    def __init__(self, photos: TrainingPhotos, features: Tensor, noise: float) -> None:
        vars(self).update(vars(photos))
        self.features, self.noise = features.numpy(), noise

    def outputs(self, network: Network, indices: Indices, device: torch.device = CPU) -> Output:
        return run_network(network, self.features[indices], self.concepts[indices], device=device)

    def augmented(
        self, indices: Indices, augmentation: Augmentation, random: np.random.Generator, size: int | None = None
    ) -> Batch:
        features = self.features[indices]
        return self._batch(features + self.noise * random.standard_normal(features.shape, np.float32), indices)


def cache_features(
    teacher: Teacher, photos: TrainingPhotos, folders: Sequence[Path], accelerator: Accelerator, fit_projection: bool
) -> Tensor:
    """Photos × the teacher's width. The test photos are never encoded, and their rows are zero."""
    encoders = teacher.backbone
    assert isinstance(encoders, FrozenEncoders)
    store, needed = FeatureStore(encoders, photos, folders), np.flatnonzero(photos.train | photos.val)

    def encode(indices: Indices) -> Tensor:
        with accelerator.autocast():
            pixels = photos.cache.each(indices)
            return run_network(lambda x: encoders.pooled(teacher.normalise(x)), pixels, device=accelerator.device)

    encoders.to(accelerator.device)
    chunks = _chunks(processes.from_main(partial(store.lacking, needed)))
    for chunk in track(chunks, f"Encoding photos, {CHUNK} at a time", len(chunks)):
        pooled = processes.shared_out(encode, chunk)
        if processes.MAIN:
            store.add(chunk, pooled)
    encoders.cpu()

    def project() -> tuple[Tensor, Tensor, Tensor]:
        if fit_projection:
            encoders.fit_projection(store.get(photos.some(photos.train, PCA_PHOTOS)))
        features = torch.zeros(len(photos.train), encoders.width)
        for chunk in _chunks(needed):
            features[chunk] = encoders.project(store.get(chunk))
        return encoders.mean, encoders.basis, features

    encoders.mean, encoders.basis, features = processes.from_main(project)
    return features


def _chunks(indices: Indices) -> list[Indices]:
    return [indices[start : start + CHUNK] for start in range(0, len(indices), CHUNK)]
