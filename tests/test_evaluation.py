import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import read_rows, write_lesions, write_table
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from cofida_mobile import api
from cofida_mobile.checkpoint import read_tensors, save_checkpoint, write_tensors
from cofida_mobile.data import read_data
from cofida_mobile.data.history import History
from cofida_mobile.decision.calibration import fit_calibration
from cofida_mobile.description import Threshold
from cofida_mobile.errors import InputError
from cofida_mobile.evaluation.analyses import analyse, linear_cka
from cofida_mobile.evaluation.curves import Curves
from cofida_mobile.evaluation.metrics import TITLES, auroc, measure


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(1, 3)), min_size=2, max_size=40))
def test_auroc_agrees_with_scikit_learn(rows):
    positive, scores, weights = map(np.array, zip(*rows, strict=True))
    if positive.all() or not positive.any():
        assert auroc(positive, scores, weights) is None
    else:
        assert auroc(positive, scores, weights) == pytest.approx(
            sklearn.roc_auc_score(positive, scores, sample_weight=weights)
        )


def test_figures_at_the_threshold_agree_with_scikit_learn(run):
    random = np.random.default_rng(0)
    classes = random.integers(2, size=300)
    scores = (0.3 * classes + 0.7 * random.random(300)).astype(np.float32)
    description = api.load_model(run).description.changed(threshold=Threshold(value=0.35))
    got = measure(description, np.stack([1 - scores, scores], 1), classes, np.arange(300), np.arange(300) < 30)
    assert got.retakes == 0.1
    flagged = scores >= 0.35
    assert got.recall == pytest.approx(sklearn.recall_score(classes, flagged))
    assert got.specificity == pytest.approx(sklearn.recall_score(classes, flagged, pos_label=0))
    assert got.macro_f1 == pytest.approx(sklearn.f1_score(classes, flagged, average="macro"))
    assert got.precision == pytest.approx(sklearn.precision_score(classes, flagged))
    assert got.f1 == pytest.approx(sklearn.f1_score(classes, flagged))
    assert got.accuracy == pytest.approx(sklearn.accuracy_score(classes, flagged))
    seen, said = calibration_curve(classes, scores, n_bins=10, strategy="uniform")
    counts = np.histogram(scores, np.linspace(0, 1, 11))[0]
    assert got.ece == pytest.approx(np.abs(seen - said) @ counts / 300, abs=1e-6)
    assert all(low < getattr(got, name) < high for name, (low, high) in got.intervals.items())
    assert got.intervals.keys() == TITLES.keys()
    curves = Curves.of(description, np.stack([1 - scores, scores], 1), classes)
    assert curves.confusion == sklearn.confusion_matrix(classes, flagged).tolist()
    assert sklearn.auc(*zip(*curves.roc, strict=True)) == pytest.approx(got.auroc)


def test_intervals_count_lesions_and_never_claim_certainty(run):
    random, description = np.random.default_rng(0), api.load_model(run).description
    classes, scores = random.integers(2, size=40), random.random(40)
    once = (np.stack([1 - scores, scores], 1), classes, np.arange(40))
    five_photos_each = measure(description, *(np.repeat(part, 5, axis=0) for part in once))
    assert five_photos_each.intervals["auroc"] == pytest.approx(measure(description, *once).intervals["auroc"])
    perfect = measure(description, np.eye(2)[[1, 1, 1, 0]], np.array([1, 1, 1, 0]), np.arange(4))
    assert perfect.intervals["recall"] == pytest.approx((0.292, 1), abs=1e-3)


def test_calibration_recovers_a_known_distortion():
    torch.manual_seed(0)
    true = torch.stack([torch.zeros(20_000), 2 * torch.randn(20_000) - 1], 1)
    calibration = fit_calibration((true - torch.tensor([0, -1.5])) / 2, torch.multinomial(true.softmax(1), 1)[:, 0])
    assert calibration.scale == pytest.approx(2, abs=0.1)
    assert calibration.bias[1] - calibration.bias[0] == pytest.approx(-1.5, abs=0.1)


def test_evaluate_leaves_out_the_lesions_that_shaped_the_model(run, table, tmp_path, command):
    result = command("evaluate", table, "--model", run, "--json", tmp_path / "figures.json")
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert result.status == 0
    assert figures["domains"].keys() == {"clinical", "dermoscopic"}
    assert figures["domains"]["clinical"].keys() >= {"n", "auroc", "recall", "specificity", "accuracy", "macro_f1"}
    assert (figures["domains"]["clinical"]["n"], figures["left_out"]) == (24, 252)
    shares, clinical = figures["diagnoses"]["clinical"], figures["domains"]["clinical"]
    assert {name: share["n"] for name, share in shares.items()} == {"bcc": 8, "melanoma": 8, "nevus": 8}
    assert shares["melanoma"]["value"] == clinical["recall"]
    assert shares["bcc"]["value"] + shares["nevus"]["value"] == pytest.approx(2 - 2 * clinical["specificity"])


def test_the_report_has_skin_tones_and_the_teachers_analyses(run, tmp_path, command):
    table, tones = write_lesions(tmp_path, 30, seed=3), ["<script>$\\frac$", "II", ""]
    write_table(table, [row | {"skin_tone": tones[n // 20]} for n, row in enumerate(read_rows(table))])
    line = ["evaluate", table, "--model", run, "--teacher", run, "--json", tmp_path / "e.json"]
    assert "--report" in command(*line).err
    assert "By skin tone, on clinical" in command(*line, "--report", tmp_path / "e.html").out
    by_tone = json.loads((tmp_path / "e.json").read_text())["skin_tones"]["clinical"]
    assert {tone: figures["n"] for tone, figures in by_tone.items()} == {tones[0]: 10, "II": 10, "not stated": 10}
    page = (tmp_path / "e.html").read_text()
    assert page.count("<img") == 2 + 4
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "patient3x", str(tmp_path)))


def test_the_analyses_find_the_concept_that_decides(run, table):
    student, teacher = api.load_model(run).student, api.load_model(run / "teacher.safetensors").teacher
    found = analyse(student, teacher, read_data(table))
    dark, red = found.interventions["dark"], found.interventions["red"]
    assert dark[-1] - dark[0] > 2 * np.ptp(red)
    assert np.corrcoef(found.teacher_scores, found.student_scores)[0, 1] > 0.5
    features = torch.randn(50, 4, generator=torch.Generator().manual_seed(0))
    assert linear_cka(features, 3 * features @ torch.linalg.qr(features[:4])[0] + 1) == pytest.approx(1, abs=1e-5)


def test_several_models_share_their_photos_and_only_seeds_get_a_mean(run, shared_export, table, tmp_path, command):
    other, student = write_lesions(tmp_path, 18, seed=4), api.load_model(run).student
    student.classifier[3].bias.data[0] += 0.5
    seed = save_checkpoint(student, tmp_path / "seed.safetensors").path
    History.of(read_data(other).samples[:6], "train").save(api.load_model(seed).identity)
    files = ["--json", tmp_path / "c.json", "--report", tmp_path / "c.html"]
    assert command("evaluate", table, other, "--model", run, "--model", seed, *files).out.count("±") > 4
    found = json.loads((tmp_path / "c.json").read_text())
    each = [evaluation["domains"]["clinical"] for evaluation in found["evaluations"][2:]]
    assert [metrics["n"] for metrics in each] == [15, 15]
    spread = next(s for s in found["spreads"] if (s["data"], s["domain"]) == (found["data"][1], "clinical"))
    errors = [metrics["ece"] for metrics in each]
    assert (spread["mean"]["ece"], spread["deviation"]["ece"]) == pytest.approx(
        (np.mean(errors), np.std(errors, ddof=1))
    )
    assert (tmp_path / "c.html").read_text().count("<img") == 8
    assert not api.compare(other, models=[shared_export / "model.tflite", run / "teacher.safetensors"]).spreads


def test_what_could_flatter_stands_on_the_page_and_in_the_json(shared_export, tmp_path, command):
    table = write_lesions(tmp_path, 12, seed=4)
    write_table(
        table, [row | {"label": "" if number < 2 else row["label"]} for number, row in enumerate(read_rows(table))]
    )
    files = ["--json", tmp_path / "e.json", "--report", tmp_path / "e.html", "--prevalence", 0.02]
    assert "too few" in command("evaluate", table, "--model", shared_export / "model.mlpackage", *files).out
    found, page = json.loads((tmp_path / "e.json").read_text()), (tmp_path / "e.html").read_text()
    for said in ("Core ML was simulated", "2 photos have no label"):
        assert said in page
        assert said in " ".join(found["notes"])
    recall, specificity = (found["domains"]["clinical"][name] for name in ("recall", "specificity"))
    wanted = 0.02 * recall / (0.02 * recall + 0.98 * (1 - specificity))
    assert found["predictive_values"]["clinical"]["positive"]["value"] == pytest.approx(wanted)
    assert found["melanoma_against_nevus"]["clinical"]["n"] == 7


def test_one_class_gives_a_message_and_no_nan(run, tmp_path, command):
    table = write_lesions(tmp_path, 6, seed=1)
    write_table(table, [row for row in read_rows(table) if row["label"] == "nevus"])
    result = command("evaluate", table, "--model", run, "--json", tmp_path / "figures.json", "--report", tmp_path / "r")
    assert "one class only" in result.out
    assert "one class only" in (tmp_path / "r").read_text()
    assert json.loads((tmp_path / "figures.json").read_text())["domains"]["clinical"]["auroc"] is None


def test_predict_writes_a_csv_whose_names_stay_text(run, table, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copy(table.parent / "patient0x0_clinical.png", "=1+1.png")
    result = command("predict", "=1+1.png", "--model", run, "--csv", "answers.csv")
    (row,) = read_rows(tmp_path / "answers.csv")
    assert list(row) == ["path", "label", "p_other", "p_melanoma", "score", "flagged", "retake", "model"]
    assert (row["score"], row["model"]) == (row["p_melanoma"], api.load_model(run).identity)
    assert row["flagged"] == str(row["label"] == "melanoma").lower()
    assert row["path"] == "./=1+1.png"
    assert "not for diagnosis" in result.out
    assert str(run) in result.err


def test_one_bad_photo_costs_no_other_prediction(run, table, tmp_path, command):
    first, second = sorted(table.parent.glob("*.png"))[:2]
    (bad := tmp_path / "cut.png").write_bytes(first.read_bytes()[:300])
    result = command("predict", first, bad, second, "--model", run, "--csv", tmp_path / "out.csv")
    assert (result.status, str(bad) in result.err) == (2, True)
    wanted = [(str(photo.path), f"{photo.score:.6f}") for photo in api.predict([first, second], model=run).photos]
    assert [(row["path"], row["score"]) for row in read_rows(tmp_path / "out.csv")] == wanted


def test_predicts_own_table_is_read_by_predict_and_refused_by_evaluate(run, table, tmp_path, monkeypatch, command):
    monkeypatch.chdir(table.parent)
    first = api.predict("patient0x0_clinical.png", model=run, csv=(out := tmp_path / "elsewhere/out.csv"))
    assert api.predict(out, model=run).photos[0].score == first.photos[0].score
    assert "own predictions" in command("evaluate", out, "--model", run).err


def test_exported_files_predict_as_the_checkpoint_does(run, shared_export, table):
    photos = sorted(table.parent.glob("*.png"))[:20]
    wanted, *others = (
        [photo.score for photo in api.predict(photos, model=model).photos]
        for model in (run, shared_export / "model.tflite", shared_export / "model.mlpackage")
    )
    assert others == [pytest.approx(wanted, abs=0.05)] * 2


def test_help_and_tflite_need_no_torch(shared_export, table):
    for arguments in (
        ["--help"],
        ["predict", next(table.parent.glob("*.png")), "--model", shared_export / "model.tflite"],
    ):
        line = [sys.executable, "-X", "importtime", "-m", "cofida_mobile", *arguments]
        imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        assert "typer" in imports
        assert "torch" not in imports


def test_files_that_are_no_student_get_a_message(run, table, tmp_path, command):
    student = run / "student.safetensors"
    weights, text = read_tensors(student)
    write_tensors(tmp_path / "newer", weights, text.replace('"format":3', '"format":99'))
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    (tmp_path / "cut").write_bytes(student.read_bytes()[:-100])
    (tmp_path / "empty.tflite").touch()
    (tmp_path / "empty.mlpackage").mkdir()
    shutil.copy(run / "teacher.safetensors", tmp_path / "other")
    causes = {
        "newer": "upgrade", "pickle": "pickles", "cut": "cut off", "empty.tflite": "not a TFLite",
        "empty.mlpackage": "not a Core ML", "other": "is a teacher", "absent": "no such",
    }  # fmt: skip
    for name, cause in causes.items():
        result = command("predict", table.parent, "--model", tmp_path / name)
        assert result.status == 2
        assert f"{tmp_path / name}: " in result.err
        assert cause in result.err


def test_predict_takes_a_table_whose_photos_lie_in_a_folder_beside_it(run, table, tmp_path):
    shutil.copytree(table.parent, tmp_path / "photos")
    wanted = [photo.score for photo in api.predict(table, model=run).photos]
    assert [photo.score for photo in api.predict(shutil.copy(table, tmp_path), model=run).photos] == wanted
    shutil.rmtree(tmp_path / "photos")
    with pytest.raises(InputError, match="relative to the table"):
        api.predict(tmp_path / table.name, model=run)
