"""A verdict rests on every real photo that a file's bytes were judged on."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from conftest import write_lesions
from test_export import only

from cofida_mobile import api
from cofida_mobile.errors import ParityFailedError
from cofida_mobile.export.parity import gate
from cofida_mobile.export.tflite import run as tflite
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.utils.files import sha256


@pytest.fixture
def folder(exported):
    only("tflite", exported)
    return exported


def real(parity):
    return parity.entries[0].photos.real


def test_photos_add_up_count_once_and_are_not_forgotten(folder, run, tmp_path, monkeypatch):
    first, second = (write_lesions(tmp_path / str(seed), 30, seed) for seed in (31, 32))
    assert [real(api.parity(folder, data=data)) for data in (first, second, first, None)] == [60, 120, 120, 120]
    before = sha256(folder / "model.tflite")
    assert real(api.export("tflite", model=run, out=folder)) == 120
    assert sha256(folder / "model.tflite") == before
    shutil.rmtree(folder / "private")  # as when the folder is handed on
    monkeypatch.setenv("COFIDA_CACHE", str(tmp_path / "another machine"))
    assert real(api.parity(folder)) == 120


def test_a_file_that_failed_on_few_photos_comes_back_on_more_and_not_on_fewer(folder, tmp_path, monkeypatch, command):
    first, second = (write_lesions(tmp_path / str(seed), 20, seed) for seed in (33, 34))
    with monkeypatch.context() as unlucky, pytest.raises(ParityFailedError):
        unlucky.setattr(gate, "MAX_MEAN_ERROR", 0)
        api.parity(folder, data=first)
    assert (command("parity", folder).status, (folder / "model.tflite").exists()) == (2, False)
    assert real(api.parity(folder, data=second)) == 80
    assert (folder / "model.tflite").exists()


@pytest.mark.parametrize(("output", "check"), [("decision", "decisions against"), ("retake", "not numbers")])
def test_other_photos_do_not_undo_a_fault_in_the_other_outputs(folder, tmp_path, monkeypatch, output, check):
    first, second = (write_lesions(tmp_path / str(seed), 20, seed) for seed in (33, 34))
    size = api.load_model(folder / "model.tflite").description.preprocessing.size
    bad, opened = read_photo(next(first.parent.glob("*.png")), size), tflite.open_runtimes

    def faulty(runtime, pixels):
        outputs = runtime.outputs(pixels)
        getattr(outputs, output)[(pixels == bad).all(axis=(1, 2, 3))] = np.nan
        return outputs

    monkeypatch.setattr(
        tflite, "open_runtimes", lambda path: [replace(each, outputs=partial(faulty, each)) for each in opened(path)]
    )
    for data in (first, second):
        with pytest.raises(ParityFailedError, match=check):
            api.parity(folder, data=data)
    assert not (folder / "model.tflite").exists()


def test_evidence_of_format_1_still_counts(folder, tmp_path):
    digest, rows = sha256(folder / "model.tflite"), {f"{number:016x}": [0.5, 0.5, 0] for number in range(7)}
    (folder / "private").mkdir(exist_ok=True)
    stored = {"format": 1, "sha256": digest, "runtimes": {"LiteRT": rows}}
    (folder / f"private/evidence-{digest[:16]}.json").write_text(json.dumps(stored))
    assert real(api.parity(folder)) == 7


def test_other_bytes_on_fewer_photos_do_not_overrule_a_failure(exported, run, tmp_path, monkeypatch):
    many, few = write_lesions(tmp_path / "many", 40, 35), write_lesions(tmp_path / "few", 6, 36)
    only("coreml", exported)
    with monkeypatch.context() as failing, pytest.raises(ParityFailedError):
        failing.setattr(gate, "MAX_MEAN_ERROR", 0)
        api.parity(exported, data=many)
    monkeypatch.setattr("cofida_mobile.export.coreml.write.AUTHOR", "so that the bytes differ")
    with pytest.raises(api.InputError, match="12 photos cannot overrule"):
        api.export("coreml", model=run, data=few, out=exported)
    assert not (exported / "model.mlpackage").exists()
