"""Hold the Core ML simulation against Core ML itself, on a Mac: `python compare_coreml.py EXPORT KIT`.

Exports on Linux are judged by the simulation, so it must keep the gate's limits with Core ML as the reference.
"""

import sys
from pathlib import Path

import numpy as np

from cofida_mobile.export.coreml.run import open_runtimes, read_info, simulated_runtime
from cofida_mobile.export.device.kit import read_pixels
from cofida_mobile.export.device.verdict import UnitCheck
from cofida_mobile.export.parity.gate import Agreement


def main(export: Path, kit: Path) -> None:
    package = export / "model.mlpackage"
    real = [runtime for runtime in open_runtimes(package) if not runtime.simulated]
    if not real:
        sys.exit("Core ML runs only on macOS")
    info, pixels = read_info(package), read_pixels(kit)
    simulated = simulated_runtime(package).outputs(pixels).probabilities
    verdicts = set()
    for runtime in real:
        answers = runtime.outputs(pixels).probabilities
        if not np.isfinite(answers).all():
            sys.exit(f"{runtime.name}: its answers are not numbers")
        stage = UnitCheck.of(Agreement.of(info.description, answers, simulated), info.asked_for)
        errors = f"mean error {stage.agreement.mean_error:.4f}, largest {stage.agreement.max_error:.4f}"
        print(f"The simulation against {runtime.name}: {errors}: {stage.verdict.upper()} {stage.missed}")
        verdicts.add(stage.verdict)
    sys.exit(verdicts != {"pass"})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
