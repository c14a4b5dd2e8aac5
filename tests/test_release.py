"""The release gate: through the command, and its error rates by simulation."""

import json

import numpy as np
import pytest
from conftest import read_rows, write_lesions, write_table
from scipy.special import ndtr

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.description import Threshold
from cofida_mobile.evaluation.non_inferiority import judged, share_change, share_interval
from cofida_mobile.evaluation.release import Scored, paired_checks


@pytest.fixture(scope="module")
def unseen(built_once):
    def build(folder):
        table = write_lesions(folder, 180, seed=41)
        write_table(table, [row | {"fitzpatrick": 1 + number % 3} for number, row in enumerate(read_rows(table))])

    return built_once("release", build) / "lesions.csv"


def flagging_from(value, run, folder):
    student = api.load_model(run).student.changed(threshold=Threshold(value=value))
    return save_checkpoint(student, folder / f"{value}.safetensors").path


def test_an_identical_model_passes_even_on_few_photos_and_another_is_undecided(run, few, tmp_path, command):
    assert command("evaluate", few, "--model", run, "--baseline", run).status == 0
    twin = flagging_from(api.load_model(run).description.threshold.value, run, tmp_path)
    result = command("evaluate", few, "--model", twin, "--baseline", run)
    assert (result.status, "UNDECIDED" in result.out, "too few cases" in result.err) == (1, True, True)


def test_a_model_that_misses_melanomas_fails_and_its_changes_are_listed(run, unseen, tmp_path, command):
    files = ["--changes", tmp_path / "c.csv", "--json", tmp_path / "r.json", "--report", tmp_path / "r.html"]
    result = command("evaluate", unseen, "--model", flagging_from(0.999, run, tmp_path), "--baseline", run, *files)
    found, changes = json.loads((tmp_path / "r.json").read_text()), read_rows(tmp_path / "c.csv")
    assert (result.status, "recall of melanoma is worse" in result.err, found["verdict"]) == (1, True, "fail")
    assert len(changes) == found["decisions"]["differing"]
    assert [changes[0][key] for key in ("diagnosis", "baseline_decision", "model_decision")] == [
        "melanoma",
        "flagged",
        "not_flagged",
    ]
    assert "recall at skin tone 2" in {check["name"] for check in found["checks"]}
    assert "6 or VI the darkest" in (tmp_path / "r.html").read_text()


def test_an_export_passes_against_its_checkpoint_and_floors_are_held(run, shared_export, unseen, command):
    line = ["evaluate", unseen, "--model", shared_export / "model.tflite", "--margin", 0.15]
    assert command(*line, "--baseline", run, "--min-recall", "MEL=0.5").status == 0
    assert "may miss 0.999" in (said := command(*line, "--min-recall", "melanoma=0.999").err) or "misses 0.999" in said
    assert "no such photo" in command(*line, "--min-recall", "scc=0.5").err
    assert [command(*line, "--min-recall", text).status for text in ("melanoma=90", "melanoma=x", "melanma=0.9")] == [
        2
    ] * 3


def test_models_with_other_classes_are_compared_on_what_they_share(run, table):
    with pytest.raises(api.ReleaseRefusedError) as refused:
        api.check_release(table, model="starter", baseline=run)
    release = refused.value.release
    assert release.photos == api.evaluate(table, model=run).domains["clinical"].n
    assert any("Only one of the models flags bcc" in note for note in release.notes)
    assert not [check for check in release.checks if "bcc" in check.name]


@pytest.mark.parametrize(("lesions", "copies"), [(60, 1), (200, 1), (80, 4)])
@pytest.mark.parametrize(("lost", "gained", "wrong"), [(0.05, 0, "pass"), (0.1, 0.05, "pass"), (0.04, 0.04, "fail")])
def test_a_share_is_misjudged_about_once_in_twenty_at_most(lesions, copies, lost, gained, wrong):
    """A model at the margin should not pass, and an equal one should not fail, however many photos a lesion has."""
    random, groups = np.random.default_rng(0), np.arange(lesions).repeat(copies)
    draws = random.random((600, lesions))[:, groups]
    verdicts = [judged(share_change(row < 0.8, (row >= lost) & (row < 0.8 + gained), groups), 0.05) for row in draws]
    assert verdicts.count(wrong) / len(verdicts) <= 0.07


def test_a_recall_just_under_its_floor_seldom_passes():
    draws = np.random.default_rng(0).random((1000, 120)) < 0.9
    assert np.mean([share_interval(hits, np.arange(120))[0] >= 0.9 for hits in draws]) <= 0.06


@pytest.mark.parametrize(("harm", "verdict", "least"), [(0, "pass", 0.8), (0.8, "fail", 0.9)])
def test_the_whole_gate_passes_an_equal_model_and_finds_a_loss_that_the_pooled_recall_hides(harm, verdict, least):
    random, found = np.random.default_rng(0), []
    names = np.repeat(["melanoma", "bcc", "nevus"], [150, 900, 400])
    positive, tones = names != "nevus", random.integers(5, size=len(names)).astype(str)

    def scored(truth, shift):
        scores = ndtr(truth + 0.07 * random.standard_normal(len(names)) - shift * (names == "melanoma"))
        return Scored(positive, scores, scores > 0.5, (scores > 0.5).astype(int))

    for _ in range(15):
        truth = random.standard_normal(len(names)) + np.where(positive, 1.5, -0.5)
        checks = paired_checks(scored(truth, 0), scored(truth, harm), names, tones, np.arange(len(names)), 0.05, True)
        verdicts = {check.verdict for check in checks if check.required or check.verdict == "fail"}
        found.append("fail" in verdicts if verdict == "fail" else verdicts == {"pass"})
    assert np.mean(found) >= least
