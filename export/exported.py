"""An exported file as a classifier, for `predict` and `evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from cofida_mobile.description import Description, Outputs, Probabilities
from cofida_mobile.imaging.photos import Pixels

from .backend import BACKENDS, Runtime


@dataclass(frozen=True)
class Exported:
    path: Path
    identity: str
    description: Description
    runtime: Runtime

    @property
    def simulated(self) -> bool:
        return self.runtime.simulated

    def outputs(self, pixels: Pixels, concepts: object = None) -> Outputs:
        return self.runtime.outputs(pixels).grounds

    def probabilities(self, pixels: Pixels) -> Probabilities:
        return self.outputs(pixels).probabilities

    def for_many_photos(self) -> Exported:
        return self


def load_exported(path: Path) -> Exported:
    backend = next(backend for backend in BACKENDS if backend.file.endswith(path.suffix.lower()))
    info = backend.info(path)
    return Exported(path, info.identity, info.stated, backend.runtime(path))
