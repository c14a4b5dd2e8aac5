import copy
import re

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from timm.data import create_transform
from timm.utils import reparameterize_model

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.export.phone_model import ExportInput, PhoneModel
from cofida_mobile.export.tflite.convert import Conversion
from cofida_mobile.export.tflite.run import open_interpreter
from cofida_mobile.imaging.generated import random_lesions


def classifier(name="test_efficientnet", outputs=2, size=64, **options):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=outputs, **options)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1
    model(torch.randn(8, 3, size, size))  # settles the running statistics
    return model.eval()


@pytest.mark.parametrize(("name", "outputs"), [("mobilenetv3_small_050", 3), ("test_resnet", 1)])
def test_an_imported_classifier_answers_as_it_did(table, tmp_path, name, outputs):
    model, classes = classifier(name, outputs), ["Nevus", "MEL", "bcc"][: max(2, outputs)]
    mean, std = (0.6, 0.5, 0.4), (0.2, 0.25, 0.3)
    saved = api.import_classifier(model, tmp_path / "m.safetensors", classes=classes, size=64, mean=mean, std=std)
    photo = table.parent / "patient0x0_clinical.png"
    logits = model(create_transform(64, mean=mean, std=std, crop_pct=1)(Image.open(photo))[None])[0]
    wanted = logits.softmax(0)[1] if outputs > 1 else logits.sigmoid()
    assert api.predict(photo, model=saved.path).photos[0].score == pytest.approx(wanted.item(), abs=1e-4)
    assert not saved.description.threshold.verified


def test_what_a_checkpoint_cannot_rebuild_is_refused(tmp_path):
    for model, classes, cause in [
        (classifier(global_pool="max"), ["nevus", "melanoma"], "default settings"),
        (classifier(), ["nevus", "melanoma", "bcc"], "2 outputs"),
        (classifier(), ["nevus", "bcc"], "positive classes"),
        (torch.nn.Linear(3, 2), ["nevus", "melanoma"], "timm"),
    ]:
        with pytest.raises(api.InputError, match=cause):
            api.import_classifier(model, tmp_path / "m.safetensors", classes=classes, size=64)
    assert not list(tmp_path.iterdir())


def test_it_exports_in_int8_against_the_float_model(table, tmp_path, command):
    model, photos = classifier(), sorted(table.parent.glob("*.png"))
    pixels = torch.from_numpy(np.stack([np.array(Image.open(path)) for path in photos])).permute(0, 3, 1, 2) / 127.5 - 1
    labels = torch.tensor([int(path.stem.split("_")[0][9:]) % 3 == 0 for path in photos]).long()
    optimizer = torch.optim.Adam(model.train().parameters(), 2e-3)
    for rows in torch.randint(len(photos), (60, 32)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(pixels[rows]), labels[rows]).backward()
        optimizer.step()
    halves = {"mean": [0.5] * 3, "std": [0.5] * 3}
    saved = api.import_classifier(model, tmp_path / "m.safetensors", classes=["other", "mel"], size=64, **halves)
    line = ["export", "--model", saved.path, "--target", "all", "--out", tmp_path / "out"]
    assert "--data" in command(*line).err
    assert command(*line, "--data", table).status == 0
    assert (tmp_path / "out/reference.safetensors").read_bytes() == saved.path.read_bytes()
    for entry in api.parity(tmp_path / "out", data=table).entries:
        assert (entry.verdict, entry.precision) == ("pass", "int8")
        assert entry.photos.left_out


@pytest.mark.parametrize(
    ("name", "size", "folded"),
    [
        ("repvit_m0_9", 64, False),
        ("levit_128s", 224, False),
        ("efficientformerv2_s0", 224, False),
        ("deit_tiny_distilled_patch16_224", 224, False),
        ("fastvit_t8", 64, True),
        ("mobileone_s0", 64, True),
    ],
)
def test_families_with_two_heads_or_folded_branches_import(tmp_path, name, size, folded):
    """Importing compares the logits itself. This repeats that on the saved file."""
    model = classifier(name, size=size)
    model = reparameterize_model(model) if folded else model
    options = {"classes": ["nevus", "melanoma"], "size": size, "mean": [0.5] * 3, "std": [0.5] * 3}
    saved = api.import_classifier(model, tmp_path / "m.safetensors", **options)
    pixels = torch.randint(256, (2, size, size, 3), dtype=torch.uint8)
    with torch.no_grad():
        wanted = model((pixels / 127.5 - 1).permute(0, 3, 1, 2)).softmax(dim=1)
    np.testing.assert_allclose(saved.probabilities(pixels.numpy()), wanted, atol=2e-3)


def spanning(name, size, path):
    """An untrained network whose head is scaled and centred, so that generated images fall on both sides."""
    student = api.import_classifier(classifier(name, size=size), path, classes=["nevus", "melanoma"], size=size).student
    head, pixels = student.classifier[0], torch.tensor(random_lesions(32, size))
    with torch.no_grad():
        deviation, mean = torch.std_mean(student(pixels).logits.diff())
        head.bias[1] -= mean
        head.load_state_dict({key: value / deviation for key, value in head.state_dict().items()})
    return save_checkpoint(student, path.with_name("spanning.safetensors")).path


@pytest.mark.parametrize(("name", "size", "target"), [("test_convnext", 64, "tflite"), ("test_vit", 160, "coreml")])
def test_backbones_with_layer_norm_export(tmp_path, name, size, target):
    model = spanning(name, size, tmp_path / "m.safetensors")
    assert api.export(target, model=model, precision="fp32", out=tmp_path / "out").passed


@pytest.mark.parametrize("scale", [1.0, 0.7])
def test_a_conversion_takes_other_weights_unless_the_converter_folded_them(tmp_path, scale):
    student = api.load_model(spanning("test_efficientnet", 64, tmp_path / "m.safetensors")).student
    student = student.changed(calibration=student.description.calibration.changed(scale=scale))
    first = ExportInput.of(student)
    conversion, other = Conversion.of(first), copy.deepcopy(first)
    for weight in (*(layer.weight for layer in other.graph.weighted), other.student.classifier[0].bias):
        weight.data *= 1 + torch.randn_like(weight) / 50
    changed = conversion.with_weights_of(other)
    assert (changed is None) == (scale != 1)  # a temperature is folded into the last layer
    if changed:
        interpreter, image = open_interpreter(changed.content), torch.tensor(random_lesions(1, 64))
        found = interpreter.get_signature_runner()(image=image.numpy())["probabilities"]
        with torch.no_grad():
            np.testing.assert_allclose(found, PhoneModel(other, planar=False)(image)["probabilities"], atol=1e-4)
            assert np.abs(found - student.outputs(image).probabilities.numpy()).max() > 0.01


def test_an_operation_that_a_converter_lacks_is_one_line(run, tmp_path, command, monkeypatch):
    good = PhoneModel.forward
    monkeypatch.setattr(
        PhoneModel, "forward", lambda model, image: good(model, F.interpolate(image, 48, mode="bicubic").lgamma())
    )
    result = command("export", "--target", "coreml", "--precision", "fp16", "--model", run, "--out", tmp_path)
    assert result.status == 2
    assert re.search(
        r"test_resnet cannot be written as model\.mlpackage: .*(bicubic|lgamma)", result.err.splitlines()[-1]
    )


def test_large_means_are_pooled_in_stages_and_give_the_same_features(tmp_path):
    saved = api.import_classifier(classifier(), tmp_path / "m.safetensors", classes=["nevus", "melanoma"], size=224)
    graph, image = ExportInput.of(saved.student).graph, saved.student.normalise(torch.tensor(random_lesions(1, 224)))
    values = graph.outputs(image)
    pools = [layer for layer in graph if layer.kind in ("mean", "adaptive_avg_pool2d", "avg_pool2d")]
    assert max(values[layer.inputs[0]].numel() / values[layer.name].numel() for layer in pools) <= 64
    assert "avg_pool2d" in {layer.kind for layer in pools}
    torch.testing.assert_close(graph(image), saved.student.backbone(image), atol=1e-3, rtol=1e-3)


def test_a_copy_for_int8_is_held_to_the_float_model(run, few, tmp_path, command):
    plain = save_checkpoint(api.load_model(run).student.changed(ranges={}), tmp_path / "float.safetensors")
    (recipe := tmp_path / "r.toml").write_text("[int8_copy]\nepochs = 1\n")
    assert "needs 32" in command("distill", plain.path, few, "--out", tmp_path / "run").err
    assert command("distill", plain.path, few.parent, "--recipe", recipe, "--out", tmp_path / "run").status == 0
    parity = api.export("coreml", model=tmp_path / "run", data=few.parent, out=tmp_path / "out")
    assert (parity.reference, parity.entries[0].precision, parity.entries[0].photos.left_out) == (
        plain.identity,
        "int8",
        48,
    )
    assert (tmp_path / "out/reference.safetensors").read_bytes() == plain.path.read_bytes()

    drifted = api.load_model(tmp_path / "run")
    drifted.student.classifier[-1].bias.data[0] += 2
    save_checkpoint(drifted.student, drifted.path)
    result = command(
        "export", "--target=coreml", "--model", drifted.path, "--data", few.parent, "--out", tmp_path / "b"
    )
    assert result.status == 0
    assert "made from the model itself" in result.err
