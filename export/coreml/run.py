"""Running a saved .mlpackage: with Core ML on macOS, and simulated elsewhere."""

import platform
import re
from pathlib import Path

import coremltools as ct
import numpy as np
from coremltools.models import compute_device
from coremltools.models.compute_plan import MLComputePlan
from PIL import Image

from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import Pixels

from ..backend import FileOutputs, Runtime, Tracer
from ..info import KEY, ModelInfo
from .package import DECISION, IMAGE, Package
from .simulator import Simulator, one_hot

# An int8 model can be right on one unit and wrong on another, so each is judged.
COMPUTE_UNITS = {
    "CPU": (ct.ComputeUnit.CPU_ONLY, compute_device.MLCPUComputeDevice),
    "GPU": (ct.ComputeUnit.CPU_AND_GPU, compute_device.MLGPUComputeDevice),
    "Neural Engine": (ct.ComputeUnit.CPU_AND_NE, compute_device.MLNeuralEngineComputeDevice),
}


def read_info(path: Path) -> ModelInfo:
    return ModelInfo.stored_in(path, Package.read(path).spec.description.metadata.userDefined.get(KEY))


def open_runtime(path: Path) -> Runtime:
    return _native(path, units_here()[-1]) if platform.system() == "Darwin" else simulated_runtime(path)


def open_runtimes(path: Path) -> list[Runtime]:
    return (
        [_native(path, unit) for unit in units_here()] if platform.system() == "Darwin" else [simulated_runtime(path)]
    )


def units_here() -> list[str]:
    """Asked for a unit that the Mac lacks, Core ML would quietly use the CPU, which would pass under another name."""
    devices = ct.models.MLModel.get_available_compute_devices()
    return [unit for unit, (_, kind) in COMPUTE_UNITS.items() if any(isinstance(device, kind) for device in devices)]


def share_on(unit: str, compiled: str) -> float:
    """Of the operations that run anywhere, which constants do not, the share that Core ML plans for this unit."""
    units, kind = COMPUTE_UNITS[unit]
    plan = MLComputePlan.load_from_path(compiled, units)
    operations = plan.model_structure.program.functions["main"].block.operations
    usages = [usage for usage in map(plan.get_compute_device_usage_for_mlprogram_operation, operations) if usage]
    return sum(isinstance(usage.preferred_compute_device, kind) for usage in usages) / max(1, len(usages))


def simulated_runtime(path: Path) -> Runtime:
    return Runtime("Core ML", Simulator(Package.read(path)).outputs, simulated=True)


def open_tracer(path: Path) -> Tracer:
    """Always from the simulation: Core ML does not show its intermediate values."""
    simulator = Simulator(Package.read(path))
    return lambda photo: {re.sub(r"_cast_fp16$", "", name): value for name, value in simulator.values(photo).items()}


def _native(path: Path, unit: str) -> Runtime:
    model = ct.models.MLModel(str(path), compute_units=COMPUTE_UNITS[unit][0])

    def outputs(pixels: Pixels) -> FileOutputs:
        try:
            rows = [model.predict({IMAGE: Image.fromarray(photo)}) for photo in pixels]
        except Exception as error:  # coremltools raises a bare Exception for a model that did not compile
            raise InputError(f"{path}: Core ML cannot run it on the {unit}: {error}") from None
        found = {
            name: np.concatenate([row[name] for row in rows]) for name in ("probabilities", "retake") if name in rows[0]
        }
        labels = [row[DECISION] for row in rows if DECISION in row]
        return FileOutputs.named(found | ({DECISION: one_hot(labels)} if labels else {}))

    return Runtime(f"Core ML, {unit}", outputs, share=share_on(unit, model.get_compiled_model_path()))
