"""Importing and exporting a classifier of each family: TFLite in int8, and Core ML in fp16.

python benchmarks/backbones.py FOLDER [FAMILY...]   # exports what FOLDER lacks, and then times all that it holds

Each is timm's pretrained network with a linear head, fitted to tell cancers from benign lesions on MILK10k's clinical
training photos. The files are judged on its clinical validation photos.
"""

import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from common import clinical, listed, pixels_of, print_table
from sklearn.linear_model import LogisticRegression

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.data.diagnoses import is_malignant
from cofida_mobile.export.exported import load_exported
from cofida_mobile.export.parity.results import Parity
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models.backbone import takes_any_size

FAMILIES = {
    "ResNet": "resnet18",
    "MobileNetV2": "mobilenetv2_100",
    "MobileNetV3": "mobilenetv3_large_100",
    "MobileNetV4": "mobilenetv4_conv_small",
    "EfficientNet-Lite": "efficientnet_lite0",
    "tf_efficientnet": "tf_efficientnet_b0",
    "EfficientNet": "efficientnet_b2",
    "ConvNeXt": "convnext_atto",
    "ViT": "vit_tiny_patch16_224",
    "DeiT": "deit_tiny_distilled_patch16_224",
    "MobileViT": "mobilevit_xxs",
    "FastViT": "fastvit_t8",
    "RepViT": "repvit_m0_9",
    "MobileOne": "mobileone_s0",
    "LeViT": "levit_128s",
    "EfficientFormerV2": "efficientformerv2_s0",
}
UNTRAINED = set(list(FAMILIES.values())[9:])  # the published table has these with random weights
SIZE, HEAD_PHOTOS, EXPORT_PHOTOS = 128, 100, 270  # the size of those that take any; photos of each class; in all
TRAIN, VALIDATION = clinical("train", "val")


def classifier(name: str, out: Path, size: int | None = None) -> Path:
    size = size or (SIZE if takes_any_size(name) and not name.startswith("levit") else None)
    torch.manual_seed(0)
    model = timm.create_model(name, pretrained=name not in UNTRAINED, num_classes=2)
    if name in UNTRAINED:  # its BatchNorm layers must still fit the photos
        pixels = torch.from_numpy(pixels_of([s.path for s in TRAIN[:24]], size or 224))
        torch.optim.swa_utils.update_bn([(pixels.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225], model)
    student = api.import_classifier(
        model, out, classes=["benign", "malignant"], positive=["cancer"], size=size, overwrite=True
    ).student
    sides = [[s.path for s in TRAIN if bool(is_malignant(s.label)) == side][:HEAD_PHOTOS] for side in (False, True)]
    features = run_network(student.features, pixels_of([*sides[0], *sides[1]], student.preprocessing.size)).numpy()
    unit = features.std(axis=0).mean()
    head = LogisticRegression(alpha=features.shape[1] / 3, max_iter=500).fit(
        features / unit, np.repeat([0, 1], HEAD_PHOTOS)
    )
    rows = {"weight": head.coef_ / unit, "bias": head.intercept_}
    student.classifier[0].load_state_dict(
        {key: torch.tensor(np.concatenate([0 * row, row])) for key, row in rows.items()}
    )
    return save_checkpoint(student, out).path


def export(family: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    table = listed(VALIDATION[:EXPORT_PHOTOS], folder / "photos.csv")
    model = classifier(FAMILIES[family], folder / "model.safetensors")
    int8 = [] if FAMILIES[family] in UNTRAINED else ["int8"]  # random weights would say nothing of its error
    for target, precisions in (("coreml", ["fp16", "fp32"]), ("tflite", [*int8, "fp16", "fp32"])):
        for precision in precisions:
            start = time.perf_counter()
            try:
                api.export(target, model=model, precision=precision, data=table, out=folder / "out")
                print(f"{family}, {target}, {precision}: {time.perf_counter() - start:.0f} s", flush=True)
                break
            except (api.CheckFailedError, api.InputError) as error:
                print(f"{family}, {target}, {precision}: {error}", flush=True)


def row(family: str, out: Path) -> list[str]:
    entries = {entry.target: entry for entry in Parity.parse((out / "parity.json").read_text(), out).entries}
    size = api.load_model(out / "reference.safetensors").description.preprocessing.size
    cells = [
        f"{entry.precision}"
        + (f" ({entry.audit.int8_share:.0%})" if entry.raised else "")
        + f", {entry.agreement.mean_error:.4f}, {entry.size_bytes / 1e6:.1f} MB"
        if (entry := entries.get(target))
        else "none"
        for target in ("coreml", "tflite")
    ]
    blank = np.zeros((size, size, 3), np.uint8)
    latency = f"{load_exported(out / 'model.tflite').runtime.latency_ms(blank):.1f}" if "tflite" in entries else "-"
    return [family, f"`{FAMILIES[family]}`, {size} px", *cells, latency]


if __name__ == "__main__":
    root, wanted = Path(sys.argv[1]), sys.argv[2:] or list(FAMILIES)
    for family in wanted:
        if not (root / family).exists():
            export(family, root / family)
    rows = (row(family, root / family / "out") for family in wanted if (root / family / "out/parity.json").exists())
    print_table(["family", "model", "Core ML (simulated)", "TFLite", "ms"], rows)
