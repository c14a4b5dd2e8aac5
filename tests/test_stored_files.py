"""What each released format stored still opens, and damage to it ends in a message.

stored/format-1.zip was written by commit 11109fe and stored/format-2.zip by commit d7be0e1, from drawn lesions.
"""

import hashlib
import json
import shutil
import tomllib
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from cofida_mobile import api
from cofida_mobile.calibration.profile import Profile
from cofida_mobile.calibration.survey import deployed_statistics
from cofida_mobile.calibration.transforms import camera_transform
from cofida_mobile.checkpoint import read_tensors, write_tensors
from cofida_mobile.data.history import History, hashed
from cofida_mobile.data.tables import read_table
from cofida_mobile.description import Description
from cofida_mobile.export.device.kit import Kit
from cofida_mobile.export.device.results import Results
from cofida_mobile.export.device.verdict import DeviceVerdict
from cofida_mobile.export.info import ModelInfo
from cofida_mobile.export.parity.evidence import Evidence
from cofida_mobile.export.parity.results import Parity
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.recipe import RETIRED, Recipe, load_recipe
from cofida_mobile.reporting.model_card import model_card

STORED = [Description, Recipe, History, Profile, ModelInfo, Parity, Kit, Results, DeviceVerdict, Evidence]
ODD_VALUES = ["", "x", -1, 0, 1e308, 10**30, float("nan"), True, [], [1], [[1]], {}, {"x": 1}]


def unpacked(number, folder):
    shutil.unpack_archive(Path(__file__).with_name("stored") / f"format-{number}.zip", folder)
    shutil.copy(folder / "run/student.safetensors", folder / "exported/reference.safetensors")
    return folder


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpacked(1, tmp_path_factory.mktemp("stored"))


def holds(opened, written):
    """Whether all that was written is there. Keys may have been added, and the format raised."""
    if isinstance(written, dict):
        return all(key == "format" or holds(opened[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(opened) == len(written) and all(map(holds, opened, written, strict=True))
    return opened == written


def keys_of(kind):
    schema = kind.model_json_schema()
    return sorted(key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ()))


def test_the_format_rises_when_the_keys_change():
    """After a change of keys, raise that class's `format` and add its line to stored/keys.json. Change no line."""
    known = json.loads(Path(__file__).with_name("stored").joinpath("keys.json").read_text())
    for kind in STORED:
        line = f"{kind.__name__} {kind.model_fields['format'].default}"
        assert hashlib.sha256(" ".join(keys_of(kind)).encode()).hexdigest()[:16] == known.get(line), line


@pytest.mark.parametrize("kind", STORED)
def test_a_later_releases_file_asks_for_an_upgrade(kind):
    later = {"format": kind.model_fields["format"].default + 1, "a later key": 1}
    with pytest.raises(api.InputError, match=r"later\.json: format \d+ is newer .* upgrade"):
        kind.parse(json.dumps(later), Path("later.json"))


def test_format_1_opens_whole(stored):
    for model, answer in json.loads((stored / "answers.json").read_text()).items():
        assert api.predict(stored / "photo.png", model=stored / model).photos[0].score == pytest.approx(
            answer, abs=5e-3
        )
    model = api.load_model(stored / "run")
    weights, text = read_tensors(model.path)
    opened = model.description.model_dump(mode="json")
    opened["task"]["labels"] = model.description.task.labels  # read, and never written again
    opened["moments"] = model.description.moments
    assert holds(opened, json.loads(text))
    assert all(value.equal(weights[name]) for name, value in model.network.state_dict().items())
    parity = stored / "exported/parity.json"
    assert holds(Parity.parse(parity.read_text(), parity).model_dump(mode="json"), json.loads(parity.read_text()))
    (history,) = (json.loads(path.read_text()) for path in stored.glob(f"run/private/history-{model.identity}.json"))
    found = History.find(model.path, model.identity)
    assert set(found.groups["train"]) == set(map(hashed, history["groups"]["train"])) != set()
    assert found.photos["train"] == history["photos"]["train"]
    written = tomllib.loads((stored / "run/recipe.toml").read_text())
    written["tune"] = {key: value for key, value in written["tune"].items() if key not in RETIRED}
    assert holds(tomllib.loads(load_recipe(stored / "run/recipe.toml").to_toml()) | {"base": "mobile"}, written)
    profile = stored / "profile.json"
    assert holds(json.loads(Profile.load(profile).model_dump_json()), json.loads(profile.read_text()))
    assert Results.read(stored / "results.json").runs[0].from_pixels == [[0.25, 0.75]]
    assert api.parity(stored / "exported").passed


def test_format_2_opens_whole(tmp_path):
    stored = unpacked(2, tmp_path)
    for model, answer in json.loads((stored / "answers.json").read_text()).items():
        assert api.predict(stored / "photo.png", model=stored / model).photos[0].score == pytest.approx(
            answer, abs=0.02
        )
    model = api.load_model(stored / "run")
    opened = model.description.model_dump(mode="json") | {"moments": model.description.moments}
    assert holds(opened, json.loads(read_tensors(model.path)[1]))
    assert load_recipe(stored / "run/recipe.toml").student.backbone == "test_resnet"
    assert api.parity(stored / "exported").passed


@st.composite
def damaged(draw, text):
    """The JSON document with one value, at any depth, replaced or removed."""
    document, path = json.loads(text), []
    while (inside := reduce(getitem, path, document)) and isinstance(inside, dict | list):
        path.append(draw(st.sampled_from(list(inside) if isinstance(inside, dict) else range(len(inside)))))
        if draw(st.integers(0, 3)) == 0:
            break
    parent = reduce(getitem, path[:-1], document)
    if draw(st.booleans()):
        del parent[path[-1]]
    else:
        parent[path[-1]] = draw(st.sampled_from(ODD_VALUES))
    return document


def works_or_says_why(path, use):
    try:
        use()
    except (api.InputError, api.CheckFailedError) as error:
        assert path.name in str(error)


@settings(max_examples=80)
@given(st.data())
def test_a_damaged_checkpoint(stored, data):
    weights, text = read_tensors(stored / "run/student.safetensors")
    write_tensors(path := stored / "damaged.safetensors", weights, json.dumps(data.draw(damaged(text))))

    def use():
        model = api.load_model(path)
        assert 0 <= api.predict(stored / "photo.png", model=path).photos[0].score <= 1.001
        ModelInfo.of(model.description, model.identity, "int8", None)
        model_card(model.description, model.identity)
        if any(statistics.responses for statistics in model.description.domains.values()):
            name, statistics = deployed_statistics(model.description)
            values = np.random.default_rng(0).random((3, 10))
            Profile.of("x", values, 48, name, statistics).conclusion()

    works_or_says_why(path, use)


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_profile(stored, data):
    (path := stored / "damaged.json").write_text(json.dumps(data.draw(damaged((stored / "profile.json").read_text()))))
    photo = read_photo(stored / "photo.png", 48)
    works_or_says_why(path, lambda: camera_transform(Profile.load(path), p=1, seed=0)(image=photo))


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_recipe_or_result(stored, data):
    (path := stored / "damaged.toml").write_text(
        tomli_w.dumps(data.draw(damaged(json.dumps(tomllib.loads((stored / "run/recipe.toml").read_text())))))
    )
    works_or_says_why(path, lambda: load_recipe(path))
    (path := stored / "damaged.json").write_text(json.dumps(data.draw(damaged((stored / "results.json").read_text()))))
    works_or_says_why(path, lambda: Results.read(path))


@settings(max_examples=100)
@given(st.data())
def test_a_damaged_workbook(stored, data):
    book = openpyxl.Workbook()
    for row in (["path", "label"], ["a.png", 1.5]):
        book.active.append(row)
    book.save(whole := stored / "whole.xlsx")
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path := stored / "damaged.xlsx", "w") as new:
        spoilt = data.draw(st.sampled_from(old.namelist()))
        for name in old.namelist():
            content, place = old.read(name), data.draw(st.integers(0, 700))
            new.writestr(
                name,
                content[:place] + data.draw(st.binary(max_size=3)) + content[place + 2 :]
                if name == spoilt
                else content,
            )
    works_or_says_why(path, lambda: read_table(path, ["path"]))
