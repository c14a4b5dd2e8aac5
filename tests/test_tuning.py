import json
import shutil
from functools import cache
from math import e, log

import cv2
import numpy as np
import pytest
import torch
from conftest import QUICK_RECIPE, TINY_RECIPE, read_rows, write_lesions, write_table
from PIL import Image
from test_equations import described

from cofida_mobile import api
from cofida_mobile.calibration.tuning import head
from cofida_mobile.calibration.tuning.label_loss import LabelLoss
from cofida_mobile.calibration.tuning.labelled import FOLDS, folds_by_patient
from cofida_mobile.calibration.tuning.objective import guided_loss
from cofida_mobile.calibration.tuning.unlabelled import fit_to_signature
from cofida_mobile.checkpoint import load_checkpoint, save_checkpoint
from cofida_mobile.data.history import History
from cofida_mobile.description import OUTSIDE, OUTSIDE_POSITIVE, Task
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.models import Student
from cofida_mobile.models.signature import Signature, early_statistics
from cofida_mobile.training.pretraining import Pretrained
from cofida_mobile.training.stages.contrastive import multi_positive_info_nce

TUNING = TINY_RECIPE + "[tune]\nbatch_size = 16\n[pretrain]\nepochs = 2\nreconstruction_weight = 0.5\n"


def recipe_with(folder, *changes):
    (path := folder / "recipe.in.toml").write_text(TUNING.replace("[tune]\n", "\n".join(["[tune]", *changes, ""])))
    return path


def through_camera(folder, count, seed, gains=(0.5, 0.7, 0.9)):
    table = write_lesions(folder, count, seed)
    for path in folder.glob("*.png"):
        Image.fromarray(cv2.transform(cv2.GaussianBlur(np.array(Image.open(path)), (0, 0), 1), np.diag(gains))).save(
            path
        )
    return write_table(table, [row | {"domain": "phone"} for row in read_rows(table)])


@pytest.fixture(scope="module")
def phone(built_once):
    """Labelled photos from a new camera. Their folder, without the table, is the unlabelled case."""
    return built_once("phone", lambda folder: through_camera(folder, 75, seed=11)) / "lesions.csv"


@pytest.fixture(scope="module")
def error(tmp_path_factory, run):
    """How far a model's ranking of new-camera photos is from the old model's on the same lesions, old camera."""
    old, new = tmp_path_factory.mktemp("old"), tmp_path_factory.mktemp("new")
    write_lesions(old, 60, seed=12)
    through_camera(new, 60, seed=12)

    @cache
    def scores(folder, model):
        return np.array([photo.score for photo in api.predict(folder, model=model).photos])

    return lambda model, camera=new: np.abs(scores(camera or old, model) - scores(old, run)).mean()


def weights(run):
    return load_checkpoint(run / "student.safetensors").student.state_dict()


@pytest.mark.parametrize(("second_order", "gradient"), [(False, 12.2), (True, 10.96)])
def test_equation_4(second_order, gradient):
    # target = θ², adapt = (θ - 1)², θ = 3, α = 0.1: θ̂ = 2.6, and dθ̂/dθ = 0.8.
    theta = torch.tensor(3.0, requires_grad=True)
    loss = guided_loss([theta], lambda t: t[0] ** 2, lambda t: (t[0] - 1) ** 2, 0.1, 0.5, 1.125, second_order)
    loss.backward()
    assert loss.item() == pytest.approx(9 + 0.5 * 2.6**2 + 1.125 * 1.6**2)
    assert theta.grad.item() == pytest.approx(gradient)  # 6 + (2.6 + 3.6) × (1 or 0.8)


def test_equation_4_without_an_inner_step():
    theta = torch.tensor(3.0, requires_grad=True)
    loss = guided_loss([theta], lambda t: t[0] ** 2, lambda t: (t[0] - 1) ** 2, 0, 0.5, 1.125, second_order=True)
    loss.backward()
    assert (loss.item(), theta.grad.item()) == (1.5 * 9 + 1.125 * 4, 1.5 * 6 + 1.125 * 4)


def test_equation_3_is_cross_entropy_and_no_label_teaches_against_a_cancer_that_none_shows():
    task = Task(classes=("bcc", "melanoma", "nevus", "vascular"), positive=("bcc", "melanoma"))
    logits = torch.tensor([[0.1, 0.2, 0.3, 0.4]] * 4).log().requires_grad_()
    classes = np.array([0, 1, OUTSIDE, OUTSIDE_POSITIVE])
    found = LabelLoss(task, classes, balance=0)(logits, torch.tensor(classes))
    assert found.tolist() == pytest.approx([-log(0.1), -log(0.2), -log(0.7), -log(0.3)])
    LabelLoss(task, np.array([0, 2, 2, 3]), balance=0.5)(logits, torch.tensor([0, 2, 2, 3])).sum().backward()
    assert logits.grad.any(dim=0).tolist() == [True, False, True, True]


def test_folds_keep_patients_whole_and_share_out_the_rare_class():
    random = np.random.default_rng(0)
    patients = random.integers(60, size=150)
    classes = np.where(patients < 10, 2, random.integers(2, size=150))
    folds = folds_by_patient(classes, patients)
    assert len(set(zip(patients, folds, strict=True))) == len(set(patients))
    assert set(folds[classes == 2]) == set(range(FOLDS))


def test_multi_positive_info_nce():
    # Three identical views of each of two photos at right angles: two positives at 1, three negatives at 0.
    embeddings = torch.tensor([[[2.0, 0], [0, 3]]] * 3)
    assert multi_positive_info_nce(embeddings, 0.5).item() == pytest.approx(-log(e**2 / (2 * e**2 + 3)))


def test_without_the_source_the_camera_is_undone_and_the_result_exports(run, phone, error, tmp_path, command):
    assert (
        command("calibrate", phone.parent, "--model", run, "--out", tmp_path / "p.json", "--camera", "P1").status == 0
    )
    result = command("tune", phone.parent, "--model", run, "--profile", tmp_path / "p.json", "--out", tmp_path / "run")
    assert "unlabelled, without the source" in result.out
    assert "NOT VERIFIED" in result.out
    assert error(tmp_path / "run") < error(run) / 2
    before, after = api.load_model(run).description, api.load_model(tmp_path / "run").description
    assert (after.cameras, after.threshold.value, after.terms) == (("p1",), before.threshold.value, before.terms)
    assert "earlier model" in after.threshold.chosen
    assert all(value.equal(weights(tmp_path / "run")[name]) for name, value in weights(run).items())
    assert "was not measured" in (tmp_path / "run/report.html").read_text()
    assert np.mean([photo.retake is not None for photo in api.predict(phone, model=tmp_path / "run").photos]) < 0.1


def test_a_model_without_a_signature_is_corrected_by_its_photo_statistics(run, phone, error, tmp_path):
    plain = save_checkpoint(api.load_model(run).student.with_signature(None), tmp_path / "plain.safetensors")
    api.tune(phone.parent, tmp_path / "run", model=plain.path)
    assert error(tmp_path / "run") < 0.75 * error(run)


@pytest.mark.parametrize("backbone", ["test_convnext", "test_vit"])
def test_a_backbone_without_batchnorm_is_corrected(backbone):
    torch.manual_seed(0)
    photos = random_lesions(240, 32)
    known = described(backbone, 8, "student").changed(domains={"all": DomainStatistics.of_photos(photos[:200])})
    student = Student(known).eval()
    with torch.no_grad():
        student = student.with_signature(Signature.of(early_statistics(student, torch.tensor(photos[:200])), []))
    shots = (photos[200:] * (0.6, 0.8, 1)).astype(np.uint8)
    corrected = fit_to_signature(student, shots).correction(torch.tensor(shots).permute(0, 3, 1, 2))

    def cast(pixels):
        """Brightness is left out, since darker patients would explain it as well."""
        colour = pixels.mean(axis=(0, 1, 2)) / photos[200:].mean(axis=(0, 1, 2))
        return np.ptp(np.log(colour))

    assert cast(corrected.permute(0, 2, 3, 1).numpy()) < cast(shots) / 4


def test_a_source_changes_nothing_in_a_correction_and_another_camera_can_follow(run, table, phone, error, tmp_path):
    second = through_camera(tmp_path / "second", 25, seed=14, gains=(0.9, 1.0, 0.5))
    tuned = api.tune(second.parent, tmp_path / "a", model=run, source=table)
    assert (tuned.case, tuned.method) == ("unlabelled, with the source", "a camera correction")
    api.tune(phone.parent, tmp_path / "b", model=tmp_path / "a")
    assert len(api.load_model(tmp_path / "b").description.cameras) == 2
    assert error(tmp_path / "b") < 0.6 * error(run)


def test_a_fleet_needs_the_source(run, table, phone, error, tmp_path, command):
    second = through_camera(tmp_path / "second", 25, seed=14, gains=(0.9, 1.0, 0.5))
    line = ["tune", phone.parent, "--model", run, "--out", tmp_path / "run"]
    line += ["--recipe", recipe_with(tmp_path, "consistency_weight = 0.1", "steps = 80")]
    for name, folder in (("a", phone.parent), ("b", second.parent)):
        api.calibrate(folder, tmp_path / f"{name}.json", model=run, camera=name)
    assert "do not look like the profile of b" in command(*line, "--profile", tmp_path / "b.json").err
    line += ["--profile", tmp_path / "a.json", "--profile", tmp_path / "b.json"]
    assert "need --source" in command(*line).err
    assert "tuned to a + b" in command(*line, "--source", table).out
    assert max(error(tmp_path / "run"), error(tmp_path / "run", None)) < 0.75 * error(run)


def test_labelled_photos_teach_new_classes_with_the_exact_inner_step(run, table, phone, tmp_path):
    recipe = recipe_with(tmp_path, "inner_step = 0.1", "second_order = true", "method = 'guided'", "steps = 6")
    tuned = api.tune(phone, tmp_path, model=run, source=table, every_class=True, recipe=recipe)
    assert tuned.case == "labelled"
    assert "cross-validated" in tuned.threshold.chosen
    assert api.load_model(tmp_path).description.task.classes == ("bcc", "melanoma", "nevus")
    assert (tuned.method, tuned.comparisons[-1].photos) == ("guided-tuning", "the old domain")
    assert api.evaluate(through_camera(tmp_path / "fresh", 40, seed=13), model=tmp_path).domains["phone"].auroc > 0.8
    assert all(torch.equal(value, weights(run)[name]) for name, value in weights(tmp_path).items() if "running" in name)


def test_every_label_counts_and_the_threshold_is_verified(run, phone, tmp_path, command):
    result = command("tune", phone, "--model", run, "--out", tmp_path, "--recipe", recipe_with(tmp_path, "steps = 4"))
    found, page = json.loads((tmp_path / "metrics.json").read_text()), (tmp_path / "report.html").read_text()
    assert (found["comparisons"][0]["after"]["n"], len(found["methods"])) == (150, 3)
    assert found["comparisons"][0]["differences"]["auroc"]["after"] > 0.8
    assert ("NOT VERIFIED" in result.out, "with 25 positive lesions" in page) == (False, True)
    assert "cross-validated photos of the new camera" in (tmp_path / "MODEL_CARD.md").read_text()


def test_other_patients_of_the_models_own_camera_change_little(run, error, tmp_path):
    own = write_lesions(tmp_path / "own", 60, seed=15)
    write_table(own, [{"path": row["path"]} for row in read_rows(own) if row["label"] != "melanoma"])
    api.tune(own, tmp_path / "run", model=run)
    assert error(tmp_path / "run", None) < 0.03


def test_a_model_that_got_worse_is_not_written(run, table, phone, tmp_path, command, monkeypatch):
    swap = {"melanoma": "nevus", "nevus": "melanoma", "bcc": "melanoma"}
    rows = [row | {"path": phone.parent / row["path"], "label": swap[row["label"]]} for row in read_rows(phone)]
    recipe = recipe_with(tmp_path, "method = 'head'")
    wrong = write_table(tmp_path / "wrong.csv", rows)
    monkeypatch.setattr(head, "_ANCHOR", 0)
    result = command("tune", wrong, "--model", run, "--source", table, "--recipe", recipe, "--out", tmp_path / "run")
    assert (result.status, "AUROC on" in result.err) == (1, True)
    assert not (tmp_path / "run/student.safetensors").exists()


def test_train_and_tune_start_from_pretraining(run, table, few, phone, tmp_path, command):
    recipe = recipe_with(tmp_path, "method = 'head'")
    api.pretrain(table, tmp_path / "alone", recipe=recipe)
    alone = Pretrained.load(tmp_path / "alone/backbone.safetensors").history
    assert alone.photos == History.find(run / "student.safetensors", api.load_model(run).identity).photos
    assert command("pretrain", table, "--model", run, "--recipe", recipe, "--out", tmp_path / "pre").status == 0
    first, last = json.loads((tmp_path / "pre/metrics.json").read_text())["epochs"]["pretraining"]
    assert last["loss"] < first["loss"]
    (quick := tmp_path / "quick.toml").write_text(QUICK_RECIPE.replace("test_resnet", "test_efficientnet", 1))
    for line in (["train", few, "--recipe", quick], ["tune", phone, "--model", run, "--recipe", recipe]):
        result = command(*line, "--start", tmp_path / "pre", "--out", tmp_path / line[0])
        assert (result.status, "The student starts from" in result.err) == (0, True)
        assert api.load_model(tmp_path / line[0]).identity != api.load_model(run).identity
    assert "but this run trains" in command("train", table, "--start", tmp_path / "pre", "--out", tmp_path / "x").err


def test_robustness_curves(run, table, tmp_path, command):
    line = ["evaluate", table, "--model", run, "--robustness", "--json", tmp_path / "e.json"]
    assert "motion_blur 16" in command(*line, "--report", tmp_path / "e.html").out
    curves = json.loads((tmp_path / "e.json").read_text())["robustness"]["clinical"]
    assert curves.keys() == {
        "gaussian_blur",
        "noise",
        "illumination",
        "motion_blur",
        "overexposure",
        "distance",
        "framing",
    }
    assert all(len(curve) == 4 and curve[0]["amount"] == 0 for curve in curves.values())
    assert curves["overexposure"][-1]["metrics"] != curves["overexposure"][0]["metrics"]
    assert (tmp_path / "e.html").read_text().count("<img") == 4


def test_screenshots_and_black_frames_shape_nothing(run, phone, tmp_path):
    photos = shutil.copytree(phone.parent, tmp_path / "photos")
    clean = api.tune(photos, tmp_path / "clean", model=run)
    Image.new("RGB", (64, 64)).save(photos / "z pocket.png")
    Image.new("RGB", (64, 64), "blue").save(photos / "z Screenshot.png")
    assert api.tune(photos, tmp_path / "mixed", model=run).identity == clean.identity


def test_a_few_positives_cannot_raise_the_threshold_and_dermoscopy_does_not_count(run, phone, tmp_path):
    rows = [row | {"path": phone.parent / row["path"]} for row in read_rows(phone)[::2]]
    scope = [row | {"path": phone.parent / row["path"], "domain": "dermoscopic"} for row in read_rows(phone)[1::2]]
    melanomas = [row for row in rows if row["label"] == "melanoma"]
    few = write_table(tmp_path / "few.csv", [row for row in rows if row not in melanomas[6:]] + scope)
    tuned, old = api.tune(few, tmp_path / "run", model=run, recipe=recipe_with(tmp_path)), api.load_model(run)
    assert tuned.comparisons[0].after.positives == 6
    assert tuned.threshold.value <= old.description.threshold.value
    assert tuned.comparisons[0].differences["recall"].change >= 0
    assert not tuned.threshold.verified
    assert api.load_model(tmp_path / "run").description.calibration == old.description.calibration


def test_a_sensitivity_that_nothing_can_set_is_refused(run, phone, tmp_path, command):
    result = command("tune", phone.parent, "--model", run, "--sensitivity", 0.99, "--out", tmp_path / "run")
    assert (result.status, "--sensitivity" in result.err, (tmp_path / "run").exists()) == (2, True, False)


@pytest.mark.parametrize("count", [1, 9])
def test_too_few_photos_get_a_message(run, phone, tmp_path, command, count):
    few = write_table(tmp_path / "few.csv", [{"path": phone.parent / row["path"]} for row in read_rows(phone)[:count]])
    result = command("tune", few, "--model", run, "--out", tmp_path / "run")
    assert (result.status, f"{count} photos to learn from" in result.err) == (2, True)
