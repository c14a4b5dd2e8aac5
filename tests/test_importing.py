import numpy as np
import pytest
import timm
import torch
from PIL import Image
from timm.data import create_transform

from cofida_mobile import api


def classifier(name="test_efficientnet", outputs=2, **options):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=outputs, **options)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1
    model(torch.randn(8, 3, 64, 64))  # settles the running statistics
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
