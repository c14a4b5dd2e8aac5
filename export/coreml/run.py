"""Running a saved .mlpackage: with Core ML on macOS, and simulated elsewhere."""

import platform
import re
from pathlib import Path

import coremltools as ct
import numpy as np
from PIL import Image

from cofida_mobile.description import Outputs
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import Pixels

from ..backend import Runtime, Tracer, as_outputs
from ..info import KEY, ModelInfo
from .package import IMAGE, Package
from .simulator import Simulator

# An int8 model can be right on one unit and wrong on another, so each is judged.
COMPUTE_UNITS = {"CPU": "CPU_ONLY", "GPU": "CPU_AND_GPU", "Neural Engine": "CPU_AND_NE"}


def read_info(path: Path) -> ModelInfo:
    return ModelInfo.stored_in(path, Package.read(path).spec.description.metadata.userDefined.get(KEY))


def open_runtime(path: Path) -> Runtime:
    return _native(path, "Neural Engine") if platform.system() == "Darwin" else simulated_runtime(path)


def open_runtimes(path: Path) -> list[Runtime]:
    if platform.system() == "Darwin":
        return [_native(path, unit) for unit in COMPUTE_UNITS]
    return [simulated_runtime(path)]


def simulated_runtime(path: Path) -> Runtime:
    return Runtime("Core ML", Simulator(Package.read(path)).outputs, simulated=True)


def open_tracer(path: Path) -> Tracer:
    """Always from the simulation: Core ML does not show its intermediate values."""
    simulator = Simulator(Package.read(path))
    return lambda photo: {re.sub(r"_cast_fp16$", "", name): value for name, value in simulator.values(photo).items()}


def _native(path: Path, unit: str) -> Runtime:
    model = ct.models.MLModel(str(path), compute_units=ct.ComputeUnit[COMPUTE_UNITS[unit]])

    def outputs(pixels: Pixels) -> Outputs:
        try:
            rows = [model.predict({IMAGE: Image.fromarray(photo)}) for photo in pixels]
        except Exception as error:  # coremltools raises a bare Exception for a model that did not compile
            raise InputError(f"{path}: Core ML cannot run it on the {unit}: {error}") from None
        return as_outputs(**{name: np.concatenate([row[name] for row in rows]) for name in rows[0]})

    return Runtime(f"Core ML, {unit}", outputs)
