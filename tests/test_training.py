import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import QUICK_RECIPE, read_rows, write_lesions, write_table
from PIL import Image

from cofida_mobile import api
from cofida_mobile.checkpoint import load_checkpoint
from cofida_mobile.data import Dataset, Sample, read_data
from cofida_mobile.data.labels import define_task
from cofida_mobile.data.splits import with_splits
from cofida_mobile.errors import CheckFailedError, InputError
from cofida_mobile.models.film import Concatenation
from cofida_mobile.models.frozen import FrozenEncoders
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training.guide import concept_guide
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.protocol import choose_domains, with_visible_labels
from cofida_mobile.training.stages.learner import LearnerStage
from cofida_mobile.training.stages.teacher import TeacherStage


def written(path, text):
    path.write_text(text)
    return path


def changed_table(table, path, change):
    return write_table(path, [change(row | {"path": table.parent / row["path"]}) for row in read_rows(table)])


def test_the_student_learns_and_carries_all_that_export_needs(run, table, recipe):
    assert api.evaluate(table, model=run, split="test").domains["clinical"].auroc > 0.8
    description = load_checkpoint(run / "student.safetensors").description
    assert description.ranges
    assert description.threshold.sensitivity == 0.9
    assert description.deployed_on == "clinical"
    assert set(description.domains) == {"clinical", "dermoscopic"}
    assert load_checkpoint(run / "teacher.safetensors").description.architecture.concepts == ("dark", "red")
    assert load_recipe(run / "recipe.toml") == load_recipe(recipe)


def test_no_file_of_a_run_names_a_patient(run):
    assert not [path.name for path in run.rglob("*") if path.is_file() and b"patient0" in path.read_bytes()]
    assert (run / "private").stat().st_mode & 0o077 == 0


def test_a_killed_run_resumes_to_the_same_bytes(run, table, recipe, tmp_path, command):
    arguments = ["train", table, "--recipe", recipe, "--out", tmp_path]
    process = subprocess.Popen([sys.executable, "-m", "cofida_mobile", *arguments])
    while not (tmp_path / "private/resume/student.safetensors").exists() and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert "other data or settings" in command(*arguments, "--sensitivity", "0.8").err
    resumed = command(*arguments)
    assert "Student: resuming at step" in resumed.err
    assert (tmp_path / "student.safetensors").read_bytes() == (run / "student.safetensors").read_bytes()


def test_a_finished_run_is_not_overwritten_unasked(run, table, recipe, command):
    result = command("train", table, "--recipe", recipe, "--out", run)
    assert (result.status, "--overwrite" in result.err) == (2, True)


def test_target_labels_have_no_effect_under_the_unlabelled_protocol(few, tmp_path):
    def falsify(row):
        return row | {"label": "melanoma" if row["label"] == "nevus" else "scc"} if row["domain"] == "clinical" else row

    recipe = written(tmp_path / "quick.toml", QUICK_RECIPE)
    false = changed_table(few, tmp_path / "false.csv", falsify)
    a, b = (api.train(data, tmp_path / data.stem, recipe=recipe, protocol="unlabelled-target") for data in (few, false))
    assert a.identity == b.identity
    assert list(a.validation) == ["dermoscopic"]


def test_no_concepts_one_domain_and_several_classes(few, tmp_path, command):
    plain = changed_table(
        few, tmp_path / "plain.csv", lambda row: {key: row[key] for key in ("path", "label", "group")}
    )
    recipe = written(tmp_path / "quick.toml", QUICK_RECIPE)
    result = command("train", plain, "--recipe", recipe, "--out", tmp_path, "--every-class", "--positive", "MEL,bcc")
    assert result.status == 0
    assert "the teacher has none" in result.err
    photo = api.predict(next(few.parent.glob("*.png")), model=tmp_path).photos[0]
    assert list(photo.probabilities) == ["bcc", "melanoma", "nevus"]
    assert photo.score == pytest.approx(1 - photo.probabilities["nevus"], abs=1e-6)


def test_the_paper_recipe_keeps_a_threshold_of_one_half(few, tmp_path):
    run = api.train(few, tmp_path, recipe=written(tmp_path / "paper.toml", 'base = "paper"\n' + QUICK_RECIPE))
    assert run.threshold.value == 0.5
    assert load_recipe(tmp_path / "recipe.toml").sensitivity is None


def test_distilling_again_gives_the_runs_student(run, table, tmp_path, command):
    assert command("distill", run, table, "--out", tmp_path).status == 0
    assert (tmp_path / "student.safetensors").read_bytes() == (run / "student.safetensors").read_bytes()
    bare = changed_table(table, tmp_path / "bare.csv", lambda row: {key: row[key] for key in ("path", "label")})
    assert "lacks the teacher's concept scores" in command("distill", run, bare, "--out", tmp_path / "b").err


def test_early_stopping(few, tmp_path, monkeypatch):
    figures = iter([0.6, 0.8, 0.7, 0.7, 0.5])
    monkeypatch.setattr(LearnerStage, "validate", lambda self: next(figures))
    recipe = written(tmp_path / "long.toml", QUICK_RECIPE.replace("epochs = 1", "epochs = 30\npatience = 2", 1))
    api.train(few, tmp_path, recipe=recipe)
    assert len(json.loads((tmp_path / "metrics.json").read_text())["epochs"]["teacher"]) == 4


def test_unreadable_photos_stop_the_run_before_it_starts(table, recipe, tmp_path, command):
    copy = shutil.copytree(table.parent, tmp_path / "data")
    broken = sorted(copy.glob("*.png"))[::100]
    for path in broken:
        path.write_bytes(path.read_bytes()[:300])
    result = command("train", copy / table.name, "--recipe", recipe, "--out", tmp_path / "run")
    assert result.status == 2
    assert all(path.name in result.err for path in broken)
    assert not (tmp_path / "run").exists()


def test_a_loss_that_explodes_writes_no_model(few, tmp_path):
    with pytest.raises(CheckFailedError, match="not finite"):
        api.train(few, tmp_path, recipe=written(tmp_path / "wild.toml", QUICK_RECIPE.replace("3e-3", "1e30")))
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_misspelt_setting_is_named(tmp_path):
    with pytest.raises(InputError, match=r"typo\.toml: student\.epoch"):
        load_recipe(written(tmp_path / "typo.toml", "[student]\nepoch = 3"))


def test_a_finished_run_outlives_a_replacement_that_fails(run, table, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    before = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    wild = written(tmp_path / "wild.toml", QUICK_RECIPE.replace("3e-3\n[int8]", "1e30\n[int8]"))
    with pytest.raises(CheckFailedError, match="Student: the loss is not finite"):
        api.train(table, folder, recipe=wild, overwrite=True)
    assert {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before
    replaced = api.distill(folder, table, folder, recipe=written(tmp_path / "quick.toml", QUICK_RECIPE), overwrite=True)
    assert replaced.identity == api.load_model(folder).identity != api.load_model(run).identity
    assert load_recipe(folder / "recipe.toml").student.epochs == 1
    assert (folder / "teacher.safetensors").read_bytes() == before["teacher.safetensors"]


def test_the_ablations_are_settings(few, tmp_path):
    recipe = QUICK_RECIPE.replace("[teacher]", "[teacher]\ngated = false\nfilm = false")
    recipe = written(
        tmp_path / "ablated.toml", recipe.replace("[student]", '[student]\nmatch = "v"\nteacher_turns = 0')
    )
    api.train(few, tmp_path, recipe=recipe)
    teacher = load_checkpoint(tmp_path / "teacher.safetensors").teacher
    assert isinstance(teacher.film, Concatenation)
    assert torch.allclose(teacher.embedding.gated(torch.full((1, 2), 0.5))[0], teacher.embedding.tables.mean(dim=1))
    assert load_recipe(tmp_path / "recipe.toml") == load_recipe(recipe)


def test_the_guide_carries_labels_across_a_shift_in_the_scores(table):
    def shifted(sample):
        odds = [score / (1.001 - score) / 20 for score in sample.concepts]
        return replace(sample, concepts=tuple(o / (1 + o) for o in odds)) if sample.domain == "clinical" else sample

    data = read_data(table)
    hidden = with_splits(
        with_visible_labels(data.having(map(shifted, data.samples)), "unlabelled-target", "dermoscopic")
    )
    photos = TrainingPhotos(hidden, define_task(hidden, ["melanoma"], False), 32)
    answers = concept_guide(photos, torch.tensor([0.5, 0.5]), 0).argmax(dim=1).numpy()
    right = answers == [sample.label == "melanoma" for sample in data.samples]
    assert right[~photos.labelled].mean() > 0.9


@pytest.mark.parametrize(
    ("domains", "chosen"),
    [
        (["dermoscopic", "phone"], ("dermoscopic", "phone")),
        (["clinical", "scope"], ("scope", "clinical")),
        (["dermoscopic"], (None, "dermoscopic")),
        (["dermoscopy", "smartphone"], ("dermoscopy", "smartphone")),
        (["clinical", "dermoscopic", "scope"], ("dermoscopic", "clinical")),
    ],
)
def test_source_and_target_by_default(domains, chosen):
    data = Dataset(Path("t.csv"), tuple(Sample(Path("a.jpg"), domain=domain) for domain in domains))
    assert choose_domains(data, "all-labels", None, None) == chosen


def test_running_out_of_memory_gets_a_message(few, recipe, tmp_path, monkeypatch, command):
    monkeypatch.setattr(TeacherStage, "forward", lambda *_: torch.empty(2**55))
    result = command("train", few, "--recipe", recipe, "--out", tmp_path)
    assert (result.status, "lower batch_size" in result.err) == (2, True)


def test_only_its_owner_can_read_a_history(run):
    assert [path.stat().st_mode & 0o077 for path in run.glob("private/history-*")] == [0, 0]


FROZEN = QUICK_RECIPE.replace('backbone = "test_resnet"', 'backbone = ["test_resnet", "test_vit"]', 1)


def test_a_frozen_teacher_encodes_each_photo_once_and_learns_from_sets_without_concepts(few, tmp_path, monkeypatch):
    def counting(encoders, images):
        encoded.append(len(images))
        return pooled(encoders, images)

    encoded, pooled = [], FrozenEncoders.pooled
    monkeypatch.setattr(FrozenEncoders, "pooled", counting)
    bare = write_lesions(tmp_path / "bare", 9, seed=6)
    write_table(bare, [{key: row[key] for key in ("path", "label", "group", "domain")} for row in read_rows(bare)])
    recipe = written(tmp_path / "frozen.toml", FROZEN)
    run = api.train([few, bare], tmp_path / "run", recipe=recipe, positive=["cancer"], every_class=True)
    counts = api.check_data([few, bare], recipe=recipe, positive=["cancer"], every_class=True).counts
    assert sum(encoded) == sum(count.photos for count in counts if count.split != "test")
    assert api.distill(tmp_path / "run", [few, bare], tmp_path / "again").identity == run.identity
    assert sum(encoded) == sum(count.photos for count in counts if count.split != "test")

    task = api.load_model(run.student).description.task
    assert (task.name, task.positive) == ("skin cancer", ("bcc", "melanoma"))


def test_a_frozen_teacher_gives_from_pixels_what_it_gave_from_its_cache(few, tmp_path):
    api.train(few, tmp_path, recipe=written(tmp_path / "frozen.toml", FROZEN))
    cached = json.loads((tmp_path / "metrics.json").read_text())["validation"]["teacher"]["clinical"]
    found = api.evaluate(few, model=tmp_path / "teacher.safetensors", split="val").domains["clinical"]
    assert (found.auroc, found.ece) == pytest.approx((cached["auroc"], cached["ece"]), abs=1e-3)


def test_check_counts_everything_and_trains_nothing(table, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Image.open(table.parent / "patient0x0_clinical.png").resize((80, 80)).save(copy := tmp_path / "copy.jpg")
    rows = [row | {"path": table.parent / row["path"], "lesion": 1, "note": ""} for row in read_rows(table)[:60]]
    write_table(data := tmp_path / "data.csv", [*rows, rows[1] | {"path": copy, "group": "another"}])
    out = command("train", data, "--check", "--positive", "cancer").out
    assert re.search(r"^melanoma \(flagged\) +clinical +val +2 +2 +2$", out, re.MULTILINE)
    for said in ("columns not used: note", f"{copy}", "melanoma 0.67 (2)", "NOT be VERIFIED"):
        assert said in out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy.jpg", "data.csv"]


def test_training_in_bf16(few, tmp_path):
    """In a process of its own, since Accelerate keeps one precision for the life of a process."""
    line = [
        sys.executable,
        "-m",
        "cofida_mobile",
        "train",
        few,
        "--out",
        tmp_path,
        "--recipe",
        written(tmp_path / "r.toml", FROZEN),
    ]
    result = subprocess.run(
        line, capture_output=True, text=True, env=os.environ | {"ACCELERATE_MIXED_PRECISION": "bf16"}
    )
    assert (result.returncode, "in bf16" in result.stderr) == (0, True), result.stderr
    assert {weight.dtype for weight in api.load_model(tmp_path).student.parameters()} == {torch.float32}
