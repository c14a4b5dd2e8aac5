"""A photo is known by what it shows, nothing of a patient is shared, and no one's work is replaced unasked."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import QUICK_RECIPE, read_rows, write_lesions, write_table
from PIL import ExifTags, Image

from cofida_mobile import api
from cofida_mobile.data import read_data
from cofida_mobile.data.history import History
from cofida_mobile.export.device import display_p3, photo_files
from cofida_mobile.imaging.fingerprints import copy_numbers, fingerprint
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.utils.files import private_cache
from cofida_mobile.utils.scratch import scratch_folder

MARKER = "janedoe1957"


@pytest.fixture(scope="module")
def resaved(table, tmp_path_factory):
    """The training table's photos, enlarged and as JPEGs, under other names and with no groups."""
    folder, rows = tmp_path_factory.mktemp("resaved"), read_rows(table)
    for number, row in enumerate(rows):
        Image.open(table.parent / row["path"]).resize((96, 96)).save(folder / f"{number}.jpg", quality=90)
    new = [{"path": f"{number}.jpg", "label": row["label"], "domain": row["domain"]} for number, row in enumerate(rows)]
    return write_table(folder / "t.csv", new)


def test_resaved_training_photos_are_left_out(run, table, resaved, tmp_path):
    assert api.evaluate(resaved, model=run).left_out == api.evaluate(table, model=run).left_out
    clinical_validation_photos = 24
    assert api.threshold(resaved, 0.8, tmp_path / "m.safetensors", model=run)[1].n == clinical_validation_photos


def test_two_lesions_are_never_one_photo(table):
    samples = History().recognise(read_data(table), [48], keep=False).samples
    assert len({(sample.photo, sample.group) for sample in samples}) == len({sample.photo for sample in samples})


def test_blank_pictures_differ_and_thousands_of_copies_are_one():
    blanks = [fingerprint(np.full((64, 64, 3), level, np.uint8)) for level in (90, 200)]
    assert copy_numbers(blanks + [fingerprint(random_lesions(1, 64)[0])] * 5000, 5002).tolist() == [0, 1] + [2] * 5000


def test_real_photos_are_recognised_as_thumbnails_and_told_from_each_other(real_data, tmp_path):
    originals = sorted((real_data / "milk10k").rglob("*.jpg"))[:60]
    for path in originals:
        Image.open(path).resize((200, 150)).save(tmp_path / path.name, quality=70)
    table = write_table(tmp_path / "t.csv", [{"path": p} for path in originals for p in (path, tmp_path / path.name)])
    photos = [sample.photo for sample in History().recognise(read_data(table), [192], keep=False).samples]
    assert photos[::2] == photos[1::2]
    assert len(set(photos)) == 60


def test_new_photos_of_training_patients_are_left_out_unless_the_names_are_unrelated(run, tmp_path):
    table = write_lesions(tmp_path, 30, seed=7)
    write_table(table, [row | {"group": row["group"].replace("patient7", "Patient0")} for row in read_rows(table)])
    assert api.evaluate(table, model=run).left_out > 40
    assert api.evaluate(table, model=run, unrelated_groups=True).left_out == 0


def test_the_history_travels_only_when_asked(run, resaved, tmp_path, monkeypatch, command):
    model = shutil.copy(run / "student.safetensors", tmp_path)
    assert command("history", run, "--out", tmp_path / "carried").status == 0
    monkeypatch.setenv("COFIDA_CACHE", str(tmp_path / "another user"))
    line = ["evaluate", resaved, "--model", model, "--json", tmp_path / "e.json"]
    assert "unknown" in command(*line, "--report", tmp_path / "e.html").err
    assert json.loads((tmp_path / "e.json").read_text())["leakage_checked"] is False
    assert "Leakage is unchecked" in (tmp_path / "e.html").read_text()
    assert command("history", model).status == 2
    shutil.copytree(tmp_path / "carried", tmp_path, dirs_exist_ok=True)
    found = api.evaluate(resaved, model=model)
    assert (found.leakage_checked, found.left_out) == (True, 252)


def marked_exif(number):
    exif = Image.Exif()
    for tag in ("Artist", "ImageDescription", "Copyright", "Software", "Make", "Model"):
        exif[ExifTags.Base[tag]] = f"{MARKER} {number}"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = MARKER.encode()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = MARKER.encode()
    return exif


def test_no_command_writes_a_patients_name(run, tmp_path, monkeypatch, command):
    table, rows = write_lesions(tmp_path / "data", 24, seed=8), []
    for number, row in enumerate(read_rows(table)):
        path = table.with_name(f"{MARKER}_{number}.jpg")
        Image.open(table.parent / row["path"]).save(path, exif=marked_exif(number), comment=MARKER, xmp=MARKER.encode())
        (table.parent / row["path"]).unlink()
        rows.append(row | {"path": path.name, "label": f"{row['label']} {MARKER}", "group": MARKER + row["group"]})
    write_table(table, rows)
    (recipe := tmp_path / "quick.toml").write_text(
        QUICK_RECIPE + "[pretrain]\nepochs = 1\n[tune]\nsteps = 2\nlearning_rate = 1e-6\n"
    )
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    labels = [f"--relabel={label} {MARKER}={label}" for label in ("melanoma", "nevus", "bcc")]
    for line in (
        ["train", table, "--recipe", recipe, "--out", "run", labels[0], "--negative", f"nevus {MARKER},bcc {MARKER}"],
        ["distill", "run", table, "--out", "again", *labels],
        ["pretrain", table, "--recipe", recipe, "--out", "pre"],
        ["calibrate", table.parent, "--model", run, "--out", "phone.json"],
        ["tune", table, "--model", run, "--recipe", recipe, "--out", "tuned", *labels],
        ["threshold", table, "--model", run, "--out", "m.safetensors", *labels],
        ["evaluate", table, "--model", run, "--json", "e.json", "--report", "e.html", *labels],
        ["export", "--target", "all", "--precision", "fp32", "--model", "m.safetensors", "--data", table],
        ["parity", "exported", "--kit", "kit", "--data", table],
        ["history", "run"],
    ):
        result = command(*line)
        assert result.status == 0, result.err
    files = [path for folder in (out, private_cache()) for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 400
    assert [path for path in files if MARKER in path.name or MARKER.encode() in path.read_bytes().lower()] == []
    assert (out / "kit").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic", ".tif", ".avif"])
def test_a_kits_photo_keeps_its_orientation_and_colours_and_nothing_else(tmp_path, suffix):
    (exif := marked_exif(0))[ExifTags.Base.Orientation] = 6
    photo = display_p3.from_srgb(Image.fromarray(random_lesions(1, 128, seed=2)[0][:96]))
    photo.save(path := tmp_path / f"photo{suffix}", exif=exif.tobytes(), icc_profile=display_p3.profile())
    new_suffix, content = photo_files.without_metadata(path)
    (copy := tmp_path / f"copy{new_suffix}").write_bytes(content)
    assert MARKER.encode() in path.read_bytes()
    assert MARKER.encode() not in content
    assert np.abs(read_photo(copy, 48).astype(int) - read_photo(path, 48)).mean() < 1


def test_the_next_command_removes_photos_that_a_killed_one_left(command):
    script = "import os; from cofida_mobile.utils.scratch import scratch_folder\nwith scratch_folder(): os._exit(0)"
    with scratch_folder() as in_use:
        subprocess.run([sys.executable, "-c", script], check=True)
        assert len(list(private_cache().glob("kit-*/"))) == 2
        command("--version")
        assert list(private_cache().glob("kit-*/")) == [in_use]
    assert not list(private_cache().glob("kit-*"))


def test_only_an_unchanged_result_is_replaced(run, table, tmp_path, command):
    line = ["predict", table.parent / "patient0x0_clinical.png", "--model", run, "--csv", out := tmp_path / "out.csv"]
    assert command(*line).status == command(*line).status == 0
    out.chmod(0o444)
    assert "read-only" in command(*line).err
    out.chmod(0o644)
    out.write_text(corrected := out.read_text().replace(".png,", ".png,checked "))
    assert (command(*line).status, out.read_text()) == (2, corrected)
    assert (command(*line, "--overwrite").status, "checked" in out.read_text()) == (0, False)


def test_no_result_replaces_an_input_or_someone_elses_json(run, table, tmp_path, command):
    before = table.read_bytes()
    assert command("predict", table, "--model", run, "--csv", table, "--overwrite").status == 2
    assert table.read_bytes() == before
    (path := tmp_path / "config.json").write_text(theirs := json.dumps({"model": "clip"}, indent=2))
    with pytest.raises(api.InputError, match="name another file"):
        api.evaluate(table, model=run, json=path)
    assert path.read_text() == theirs
    api.compare(table, models=run, json=tmp_path / "ours.json")
    api.evaluate(table, model=run, json=tmp_path / "ours.json")
    assert "domains" in json.loads((tmp_path / "ours.json").read_text())
