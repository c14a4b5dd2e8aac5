"""Our int8 TFLite file against the stock converter's fp32 and the stock static int8 recipe.

python benchmarks/int8.py [NAME...]   # starter, or a family of backbones.py; on a quiet machine

`export` and the stock quantizer get MILK10k's clinical validation photos; errors are on 200 clinical test photos.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import Quantizer, recipe
from common import clinical, listed, pixels_of, print_table, probabilities, timed

from cofida_mobile.checkpoint import load_checkpoint
from cofida_mobile.data import read_data
from cofida_mobile.export.parity import gate
from cofida_mobile.export.quiet import quiet
from cofida_mobile.export.tflite.audit import audit
from cofida_mobile.inference.locate import STARTER
from cofida_mobile.models import Student

CALIBRATION_PHOTOS, EXPORT_PHOTOS, TEST_PHOTOS = 128, 300, 200
SIZES = {
    "EfficientNet-Lite": 224,
    "MobileNetV2": 224,
    "MobileNetV3": 224,
    "tf_efficientnet": 224,
    "EfficientNet": 288,
}


class StockInput(torch.nn.Module):
    """Normalised floats in and logits out, as the stock converter is usually given a model."""

    def __init__(self, student: Student) -> None:
        super().__init__()
        self.student = student

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.student.head(self.student.backbone(image)).logits


def stock_float(student: Student) -> bytes:
    sample = torch.zeros(1, *[student.preprocessing.size] * 2, 3)
    with quiet():
        module = litert_torch.to_channel_last_io(StockInput(student), args=[0]).eval()
        return litert_torch.convert(module, (sample,)).model_content()


def stock_int8(content: bytes, images: np.ndarray) -> bytes:
    quantizer = Quantizer(bytearray(content), recipe.static_wi8_ai8())
    with quiet():
        ranges = quantizer.calibrate({"serving_default": [{"args_0": image[None]} for image in images]})
        return bytes(quantizer.quantize(ranges).quantized_model)


def runner(content: bytes) -> Callable[[np.ndarray], np.ndarray]:
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    image, output = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def run(values: np.ndarray) -> np.ndarray:
        if image["dtype"] == np.int8:
            values = np.rint(values / image["quantization"][0] + image["quantization"][1]).clip(-128, 127)
        interpreter.set_tensor(image["index"], values[None].astype(image["dtype"]))
        start = time.perf_counter()
        interpreter.invoke()
        run.times.append(1000 * (time.perf_counter() - start))
        scale, zero = output["quantization"]
        return (interpreter.get_tensor(output["index"])[0].astype(np.float32) - zero) * (scale or 1)

    run.times = []
    return run


def stock(model: Path, work: Path) -> None:
    """The stock way from a checkpoint to an int8 file. It proves nothing."""
    student, table = load_checkpoint(model).student, read_data(work / "photos.csv")
    known = pixels_of((s.path for s in table.samples[:CALIBRATION_PHOTOS]), student.preprocessing.size)
    (work / "stock fp32").write_bytes(as_float := stock_float(student))
    (work / "stock int8").write_bytes(stock_int8(as_float, student.rescale(torch.from_numpy(known)).numpy()))


def rows(subject: str, work: Path) -> list[list[str]]:
    from backbones import FAMILIES, classifier  # the stock process should not pay for importing these

    model = (
        STARTER
        if subject == "starter"
        else classifier(FAMILIES[subject], work / "model.safetensors", SIZES.get(subject))
    )
    student, (validation, test) = load_checkpoint(model).student, clinical("val", "test")
    description = student.description
    pixels = pixels_of((s.path for s in test[:TEST_PHOTOS]), student.preprocessing.size)
    table = listed(validation[:EXPORT_PHOTOS], work / "photos.csv")

    line = ["export", "--target=tflite", f"--model={model}", f"--data={table}", f"--out={work / subject}"]
    costs = {"ours": timed("-m", "cofida_mobile", *line), "stock int8": timed(__file__, "--stock", model, work)}
    files = {name: (work / name).read_bytes() for name in ("stock fp32", "stock int8")}
    files["ours"] = (ours := work / subject / "model.tflite").read_bytes()
    share = audit(ours).int8_share
    runners, answers = {name: runner(content) for name, content in files.items()}, {name: [] for name in files}
    for photo in pixels:  # in turns, so that all meet the same machine
        image = student.rescale(torch.from_numpy(photo)).numpy()
        for name, run in runners.items():
            found = run(photo if name == "ours" else image)
            answers[name].append(found if name == "ours" else student.calibrated(torch.from_numpy(found)).numpy())
    reference, slowest = probabilities(student, pixels), statistics.median(runners["stock fp32"].times)

    def row(name: str) -> list[str]:
        agreement = gate.Agreement.of(description, reference, np.stack(answers[name]))
        latency = statistics.median(runners[name].times)
        return [
            description.architecture.backbone.partition(".")[0],
            name + (f", {share:.0%} in int8" if name == "ours" else ""),
            f"{latency:.2f}",
            f"{slowest / latency:.1f}×",
            f"{agreement.mean_error:.4f}",
            f"{agreement.flags - agreement.flags_lost} of {agreement.flags}",
            "pass" if all(check.passed for check in gate.checks(agreement, "int8")) else "fail",
            "{:.0f} s, {:.1f} GB".format(*costs[name]) if name in costs else "",
        ]

    return list(map(row, files))


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        found = (row for name in names for row in rows(name, Path(temporary)))
        print_table(["backbone", "file", "ms", "speed", "mean error", "flags kept", "gate", "made in"], found)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--stock"]:
        stock(*map(Path, sys.argv[2:]))
    else:
        main(sys.argv[1:] or ["starter", *SIZES])
