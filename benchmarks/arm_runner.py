"""A parity runner that needs only LiteRT and the photo decoder: `python arm_runner.py MODEL KIT RESULTS UNIT`.

`arm.py` starts it under QEMU. It is also the shortest example of the results format.
"""

import hashlib
import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from cofida_mobile.imaging.photos import Pixels, read_photo


def main(model: Path, folder: Path, out: Path, unit: str) -> None:
    kit, content = json.loads((folder / "kit.json").read_text()), model.read_bytes()
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    (image,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()

    def answer(pixels: Pixels) -> list[float]:
        interpreter.set_tensor(image["index"], pixels[None])
        interpreter.invoke()
        return interpreter.get_tensor(output["index"])[0].tolist()

    from_pixels, from_files, pixel_errors = [], [], []
    for entry in kit["images"]:
        ours = read_photo(folder / entry["file"], kit["size"])
        theirs = np.fromfile(folder / entry["pixels"], np.uint8).reshape(ours.shape)
        pixel_errors.append(np.abs(ours.astype(int) - theirs).mean())
        from_pixels.append(answer(theirs))
        from_files.append(answer(ours) if pixel_errors[-1] else from_pixels[-1])  # emulation is slow
    results = {
        "format": 1,
        "kit": kit["id"],
        "model": model.name,
        "sha256": hashlib.sha256(content).hexdigest(),
        "device": f"{platform.machine()} {unit} under QEMU",
        "runtime": f"LiteRT {version('ai-edge-litert')}",
        "simulated": True,  # so it has no latency worth reporting
        "runs": [{"compute_unit": unit, "from_pixels": from_pixels, "from_files": from_files}],
        "pixel_errors": pixel_errors,
    }
    out.write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
