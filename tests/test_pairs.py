"""Calibrating and tuning from the same spots, shot with two cameras."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from cofida_mobile import api
from cofida_mobile.calibration.pairs import Pairs
from cofida_mobile.calibration.tuning import from_pairs
from cofida_mobile.data import read_data
from cofida_mobile.imaging.generated import random_lesions

COUNT = 24


def spots(count, seed):
    """Drawn lesions, with the pores and freckles that real skin has."""
    random = np.random.default_rng(seed)
    for photo in random_lesions(count, 160, seed=seed):
        pores = cv2.GaussianBlur(random.standard_normal((160, 160)), (0, 0), 1.5)[..., None]
        yield (photo + 25 * pores).clip(0, 255).astype(np.uint8)


def new_camera(photo):
    return (cv2.GaussianBlur(photo, (0, 0), 1) * (0.62, 0.75, 0.95)).astype(np.uint8)


def write_pairs(folder):
    """Both phones count from IMG_0, but the new one took the spots in reverse order, and from other angles."""
    random = np.random.default_rng(0)
    for name in ("old", "new"):
        (folder / name).mkdir()
    for number, photo in enumerate(spots(COUNT, seed=5)):
        move = cv2.getRotationMatrix2D((80, 80), random.uniform(-25, 25), random.uniform(0.95, 1.15))
        again = cv2.warpAffine(photo, move, (160, 160), borderMode=cv2.BORDER_REFLECT)
        Image.fromarray(photo).save(folder / f"old/IMG_{number}.png")
        Image.fromarray(new_camera(again)).save(folder / f"new/IMG_{COUNT - 1 - number}.jpg", quality=95)
    Image.fromarray(new_camera(next(spots(1, seed=6)))).save(folder / "new/stray.jpg")


@pytest.fixture(scope="module")
def shots(built_once):
    return built_once("pairs", write_pairs)


def test_pictures_overrule_names_and_the_frames_are_aligned(run, shots, capfd):
    pairs = Pairs.of(*(read_data(shots / name, labelled=False) for name in ("new", "old")), api.load_model(run).student)
    assert (len(pairs.samples), pairs.unmatched, pairs.aligned.all()) == (COUNT, 1, True)
    assert "stray.jpg" in capfd.readouterr().err
    assert np.abs(pairs.new / (0.62, 0.75, 0.95) - pairs.old).mean(axis=(1, 2, 3)).max() < 4


def test_calibrate_says_what_the_camera_changes(run, shots, tmp_path, command):
    result = command("calibrate", shots / "new", "--pairs", shots / "old", "--model", run, "--out", tmp_path / "p.json")
    stored, page = json.loads((tmp_path / "p.json").read_text()), (tmp_path / "p.html").read_text()
    assert stored["pairs"]["decisions"]["photos"] == COUNT
    for said in ("bluer by", "darker by", "Tuning is worthwhile", "--pairs", api.load_model(run).identity):
        assert said in result.out + result.err
        assert said in page
    assert "IMG_" not in page + json.dumps(stored)


def test_tuning_undoes_the_camera_and_the_result_exports(run, shots, tmp_path, command):
    tuned = api.tune(shots / "new", tmp_path / "run", pairs=shots / "old", model=run)
    assert (tuned.case, tuned.pairs.score_gap.interval[1] < 0) == ("pairs", True)
    assert "It helped" in tuned.report.read_text()
    old, new = api.load_model(run), api.load_model(tuned.student)
    unseen = list(spots(40, seed=7))
    small = [
        np.stack([cv2.resize(p, (48, 48), interpolation=cv2.INTER_AREA) for p in some])
        for some in (unseen, map(new_camera, unseen))
    ]
    wanted = old.probabilities(small[0])
    assert np.abs(new.probabilities(small[1]) - wanted).mean() < np.abs(old.probabilities(small[1]) - wanted).mean() / 3
    assert api.export("all", model=tuned.student, out=tmp_path / "out").passed


def test_a_fit_that_makes_things_worse_is_not_written(run, shots, tmp_path, command, monkeypatch):
    fitted = from_pairs._colour_map
    monkeypatch.setattr(from_pairs, "_colour_map", lambda *given: -fitted(*given))
    monkeypatch.setattr(from_pairs, "STEPS", 1)
    result = command("tune", shots / "new", "--pairs", shots / "old", "--model", run, "--out", tmp_path)
    assert (result.status, "pairs that it did not fit" in result.err) == (1, True)
    assert not (tmp_path / "student.safetensors").exists()
    assert "No model was written" in (tmp_path / "report.html").read_text()


def test_other_spots_under_the_same_names_and_one_folder_twice_are_refused(run, shots, tmp_path, command):
    other = shutil.copytree(shots / "old", tmp_path / "other")
    for number, photo in enumerate(spots(COUNT, seed=8)):
        Image.fromarray(photo).save(other / f"IMG_{number}.png")
    for folder, said in ((other, "It takes 10 pairs"), (shots / "old", "is also in")):
        result = command("tune", folder, "--pairs", shots / "old", "--model", run, "--out", tmp_path / "run")
        assert (result.status, said in result.err) == (2, True)
