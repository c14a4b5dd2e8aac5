"""What the exporter needs of a format.

A back end is one module that has all that `Backend` calls. As a package, it keeps that in `write`, `run` and `audit`,
so that running a file imports no converter. Either lists the libraries that it needs, as `TO_RUN` and `TO_WRITE`.
"""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from cofida_mobile.choices import EXPORT_SUFFIXES
from cofida_mobile.description import Outputs
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.utils.records import Record

from .info import ModelInfo
from .quiet import quiet

if TYPE_CHECKING:
    from cofida_mobile.quantization.simulation import Int8Plan

    from .phone_model import ExportInput

# One photo → the saved file's own intermediate values, by `tensor_name`.
Tracer = Callable[[Pixels], dict[str, np.ndarray]]


class FileOutputs(NamedTuple):
    """A row for each photo. An output that the file lacks has no columns."""

    probabilities: np.ndarray
    retake: np.ndarray
    decision: np.ndarray

    @classmethod
    def named(cls, outputs: Mapping[str, np.ndarray]) -> Self:
        return cls(*(outputs.get(name, outputs["probabilities"][:, :0]) for name in cls._fields))

    @property
    def grounds(self) -> Outputs:
        return Outputs(self.probabilities, self.retake)


@dataclass(frozen=True)
class Runtime:
    name: str
    outputs: Callable[[Pixels], FileOutputs]
    simulated: bool = False
    share: float | None = None  # of the operations that really run on the named unit, where the platform tells

    @property
    def title(self) -> str:
        return f"{self.name} (simulated)" if self.simulated else self.name

    def latency_ms(self, photo: Pixels) -> float | None:
        """The median of about a quarter of a second of calls. A simulation's speed says nothing."""
        if self.simulated:
            return None
        times: list[float] = []
        while len(times) < 10 or sum(times) < 0.25:
            start = time.perf_counter()
            self.outputs(photo[None])
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)


class Audit(Record):
    """What the saved file holds."""

    operations: dict[str, int]  # by operation and type
    int8_share: float  # of the multiply-accumulates
    accelerator: str
    accelerated_share: float  # of the operations
    not_accelerated: tuple[str, ...]
    not_for_gpu: tuple[str, ...] = ()  # in TFLite: kinds of operation that the GPU delegate leaves to the CPU
    symmetric: bool | None = None  # in Core ML: whether every int8 activation has a zero point of 0


class Writer(Protocol):
    """It may be given several inputs in turn, which differ in their weights alone."""

    def write(self, export_input: ExportInput, path: Path, info: ModelInfo, plan: Int8Plan | None) -> None: ...


@dataclass(frozen=True)
class Backend:
    name: str
    file: str

    def writer(self) -> Writer:
        return self._module("write").Writer()

    @property
    def prefers_symmetric(self) -> bool:
        """Whether its accelerator is known to do best with activations whose zero point is 0."""
        return getattr(self._own, "PREFERS_SYMMETRIC", False)

    @contextmanager
    def converting(self, backbone: object) -> Iterator[None]:
        """Turns whatever a converter raises for an operation that it lacks into one line."""
        try:
            yield
        except InputError, OSError, MemoryError:
            raise
        except Exception as error:
            said = str(error).strip() or type(error).__name__
            found = re.search(r"(?:aten[.:]+|kind )(\w+)|(?:op|function|operator) '([\w.]+)'", said)
            cause = f"the converter lacks its operation {found[1] or found[2]}" if found else said.splitlines()[0][:200]
            raise InputError(f"{backbone} cannot be written as {self.file}: {cause}") from error

    def info(self, path: Path) -> ModelInfo:
        return self._module("run").read_info(path)

    def runtime(self, path: Path) -> Runtime:
        return self._module("run").open_runtime(path)

    def runtimes(self, path: Path) -> list[Runtime]:
        """Every way in which this machine can run the file."""
        return self._module("run").open_runtimes(path)

    def tracer(self, path: Path) -> Tracer:
        return self._module("run").open_tracer(path)

    def audit(self, path: Path) -> Audit:
        return self._module("audit").audit(path)

    def require(self, writing: bool) -> None:
        needs = self._own.TO_WRITE if writing else self._own.TO_RUN
        if missing := [module for module in needs if find_spec(module) is None]:
            raise InputError(
                f"{self.file} needs {', '.join(missing)}, which is not installed. In a clone, `uv sync --extra tflite` "
                "installs every converter. They have wheels for Linux on x86-64 and macOS on Apple silicon only"
            )

    @property
    def _own(self) -> ModuleType:
        return import_module(f".{self.name}", __package__)

    def _module(self, part: str) -> ModuleType:
        self.require(writing=part == "write")
        with quiet():
            return import_module(f".{part}", self._own.__name__) if hasattr(self._own, "__path__") else self._own


BACKENDS = [Backend(name, f"model{suffix}") for name, suffix in EXPORT_SUFFIXES.items()]


def tensor_name(layer: str) -> str:
    """What a layer's output is called in a saved file of either format."""
    return "layer_" + re.sub(r"\W", "_", layer)
