"""Choosing a threshold, and every way in which it must not be called verified."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import read_rows, write_lesions, write_table
from test_equations import described

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.decision.threshold import Evidence, carried_over, choose_threshold, unverified
from cofida_mobile.export.info import ModelInfo
from cofida_mobile.export.parity.results import Parity

MODEL = described("test_resnet", 8, "student").changed(deployed_on="clinical")


def evidence(scores, classes, lesions=None):
    lesions = np.arange(len(scores)) if lesions is None else lesions
    return Evidence("photos", np.array(scores), np.array(classes, int), lesions, ("clinical",), unseen=True)


@pytest.fixture(scope="module")
def unseen(built_once):
    return built_once("unseen", lambda folder: write_lesions(folder, 90, seed=2)) / "lesions.csv"


def with_domains(table, path, **names):
    rows = [row for row in read_rows(table) if row["domain"] in names]
    return write_table(
        path, [row | {"path": table.parent / row["path"], "domain": names[row["domain"]]} for row in rows]
    )


def test_a_threshold_keeps_its_sensitivity_on_new_photos():
    random = np.random.default_rng(0)
    chosen = [choose_threshold(MODEL, evidence(random.random(200), np.arange(200) < 39), 0.9).value for _ in range(500)]
    assert 0.90 <= 1 - np.mean(chosen) <= 0.91  # scores are uniform, so recall is 1 - threshold


def test_similar_photos_of_one_lesion_do_not_raise_it():
    random, lesions = np.random.default_rng(0), np.arange(600) // 5
    draws = (random.random(120)[lesions] * (lesions < 12) + random.normal(0, 1e-3, 600) for _ in range(500))
    chosen = [choose_threshold(MODEL, evidence(scores.clip(0, 1), lesions < 12, lesions), 0.9) for scores in draws]
    assert all(threshold.verified for threshold in chosen)
    assert 1 - np.mean([threshold.value for threshold in chosen]) >= 0.9


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"domains": ("phone",), "renamed": True}, None),
        ({"lesions": np.arange(40) // 2}, "6 positive lesions or patients"),
        ({"unseen": False}, "unknown"),
        ({"domains": ("phone",)}, "set on phone photos"),
        ({"domains": ("dermoscopy",), "renamed": True}, "set on dermoscopy photos"),
        ({"domains": ("clinical", "dermoscopic")}, "together"),
    ],
)
def test_what_is_not_known_is_not_verified(change, reason):
    threshold = choose_threshold(MODEL, replace(evidence(np.arange(40) / 40, np.arange(40) >= 28), **change), 0.9)
    assert threshold.verified == (reason is None)
    assert threshold.reason is None if reason is None else reason in threshold.reason


def test_a_threshold_that_is_kept_says_whose_it_was():
    kept = carried_over(choose_threshold(MODEL, evidence(np.arange(40) / 40, np.arange(40) >= 28), 0.9))
    assert (kept.verified, carried_over(kept)) == (False, kept)
    assert kept.chosen.startswith("kept from the earlier model")


def test_threshold_writes_a_new_model_and_remembers_its_photos(run, unseen, tmp_path, command):
    out = tmp_path / "new.safetensors"
    assert command("threshold", unseen, "--model", run, "--sensitivity", 0.8, "--out", out).status == 0
    assert api.load_model(out).description.threshold.verified
    assert 0.8 <= api.evaluate(unseen, model=out, split="val").domains["clinical"].recall <= 0.84
    assert "every lesion in it" in command("evaluate", unseen, "--model", out).err
    assert command("threshold", unseen, "--model", run, "--sensitivity", 0.8, "--out", out).status == 2


@pytest.mark.parametrize(
    ("names", "domain", "verified"),
    [
        ({"dermoscopic": "dermoscopic"}, None, False),
        ({"dermoscopic": "dermoscopic"}, "dermoscopic", False),
        ({"dermoscopic": "dermoscopy", "clinical": "smartphone"}, None, False),
        ({"dermoscopic": "dermoscopy", "clinical": "smartphone"}, "smartphone", True),
    ],
)
def test_only_the_deployed_domain_verifies_a_threshold(run, unseen, tmp_path, names, domain, verified):
    table = with_domains(unseen, tmp_path / "t.csv", **names)
    model, metrics = api.threshold(table, 0.8, tmp_path / "t.safetensors", model=run, domain=domain)
    assert (model.description.threshold.verified, metrics.n) == (verified, 90)


def test_an_unclear_domain_is_asked_for(run, unseen, tmp_path, command):
    table = with_domains(unseen, tmp_path / "t.csv", dermoscopic="android", clinical="iphone")
    for line, option in (
        (["threshold", "--model", run, "--sensitivity", 0.8], "--domain"),
        (["tune", "--model", run], "--domain"),
        (["train"], "--target-domain"),
    ):
        result = command(*line, table, "--out", tmp_path / "out")
        assert (result.status, f"android or iphone? Name it with {option}." in result.err) == (2, True)


def test_without_a_history_the_photos_might_have_trained_the_model(run, table, tmp_path, monkeypatch):
    monkeypatch.setenv("COFIDA_CACHE", str(tmp_path / "another user"))
    model = shutil.copy(run / "student.safetensors", tmp_path)
    for held_out in (False, True):
        result, _ = api.threshold(table, 0.8, tmp_path / f"{held_out}.safetensors", model=model, held_out=held_out)
        assert result.description.threshold.verified == held_out


def test_an_export_that_does_not_say_so_is_not_verified(run, shared_export):
    info = ModelInfo.of(api.load_model(run).description.changed(threshold={"verified": True}), "x", "int8", None)
    assert info.stated.threshold.verified
    assert not ModelInfo.model_validate(info.model_dump(exclude={"threshold_verified"})).stated.threshold.verified
    parity = json.loads((shared_export / "parity.json").read_text())
    del parity["threshold_verified"]
    assert not Parity.model_validate(parity).threshold_verified


def test_the_reason_is_given_wherever_the_threshold_is_used(run, table, tmp_path, command):
    student = api.load_model(run).student
    student = student.changed(threshold=unverified(student.description.threshold, "of a reason"))
    model = save_checkpoint(student, tmp_path / "model.safetensors").path
    for line in (["predict", table], ["evaluate", table, "--report", tmp_path / "report.html"]):
        assert "NOT VERIFIED: of a reason" in command(*line, "--model", model).out
    assert "NOT VERIFIED" in command("evaluate", table, table, "--model", model).out
    assert "NOT VERIFIED</strong>: of a reason" in (tmp_path / "report.html").read_text()
