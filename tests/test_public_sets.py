"""The sets that need a registration, as small tables of the same shape."""

import shutil

import openpyxl
import pytest
from conftest import write_table

from cofida_mobile.data import read_data
from cofida_mobile.errors import InputError


@pytest.fixture
def place(table):
    """Puts a different photo at each path."""
    photos = iter(sorted(table.parent.glob("*.png")))

    def put(folder, *names):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(next(photos), folder / name)

    return put


@pytest.mark.parametrize("given", ["", "release_v0"])
def test_derm7pt(place, tmp_path, given):
    root = tmp_path / "release_v0"
    place(root / "images", "NEL/a1.JPG", "NEL/a2.jpg", "FCL/a1.jpg", "FCL/b2.jpg", "FCL/c.jpg")
    cases = [
        ("melanoma (0.76 to 1.5 mm)", "NEL/a1.jpg", "NEL/a2.JPG"),
        ("melanosis", "FCl/a1.jpg", "FCL/b2.jpg"),
        ("clark nevus", "FCL/c.jpg", "FCL/c.jpg"),
    ]
    rows = [{"case_num": n, "diagnosis": d, "clinic": c, "derm": m} for n, (d, c, m) in enumerate(cases)]
    (root / "meta").mkdir()
    write_table(root / "meta/meta.csv", rows)
    samples = read_data(tmp_path / given).samples
    assert [(s.path.parent.name, s.label, s.domain, s.group[-1]) for s in samples] == [
        ("NEL", "melanoma", "clinical", "0"),
        ("NEL", "melanoma", "dermoscopic", "0"),
        ("FCL", "other_benign", "clinical", "1"),
        ("FCL", "other_benign", "dermoscopic", "1"),
        ("FCL", "nevus", "dermoscopic", "2"),
    ]
    write_table(root / "meta/meta.csv", [rows[0] | {"diagnosis": "melanoma (probably)"}])
    with pytest.raises(InputError, match="row 2: unknown diagnosis"):
        read_data(tmp_path / given)


def test_fitzpatrick17k_passes_over_missing_photos(place, tmp_path, capfd):
    place(tmp_path / "data/finalfitz17k", "a.jpg", "b.jpg", "c.jpg")
    cases = [("a", "superficial spreading melanoma ssm", 5), ("b", "lentigo maligna", -1), ("c", "psoriasis", 2)]
    rows = [{"md5hash": h, "label": d, "fitzpatrick_scale": t} for h, d, t in [*cases, ("gone", "melanoma", 1)]]
    write_table(tmp_path / "fitzpatrick17k.csv", rows)
    found = [(s.label, s.skin_tone) for s in read_data(tmp_path).samples]
    assert found == [("melanoma", "5"), ("melanoma", None), ("other_benign", "2")]
    assert "passed over 1 rows" in capfd.readouterr().err


def test_midas_goes_by_pathology(place, tmp_path):
    place(tmp_path, "s-1.jpg", "s-2.jpeg", "s-3.jpg")
    book = openpyxl.Workbook()
    for row in [
        ["midas_record_id", "midas_file_name", "midas_distance", "midas_path", "midas_melanoma"],
        [7, "s-1.jpg", "dscope", "malignant- melanoma", "no"],
        [7, "s-2.jpg", "6in", "benign-melanocytic nevus", "yes"],
        [8, "s-3.jpg", "1ft", None, None],
    ]:
        book.active.append(row)
    book.save(tmp_path / "release_midas.xlsx")
    assert [(s.label, s.domain, s.group) for s in read_data(tmp_path).samples] == [
        ("melanoma", "dermoscopic", "midas_7"),
        ("nevus", "clinical", "midas_7"),
        (None, "clinical", "midas_8"),
    ]


def test_two_sets_in_one_folder_are_not_guessed_between(place, tmp_path):
    place(tmp_path, "a.jpg", "b.jpg")
    write_table(tmp_path / "HAM10000_metadata.csv", [{"image_id": "a", "dx": "mel", "lesion_id": 1}])
    write_table(tmp_path / "metadata.csv", [{"img_id": "b", "diagnostic": "NEV", "patient_id": 2}])
    with pytest.raises(InputError, match="ham10000 and pad_ufes_20"):
        read_data(tmp_path)
