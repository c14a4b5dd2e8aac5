"""The public sets, as small downloads of the same shape."""

import shutil
from collections import Counter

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
    for name, position in (("train", 1), ("valid", 2), ("test", 0)):
        write_table(root / f"meta/{name}_indexes.csv", [{"indexes": position}])
    assert [s.split for s in read_data(tmp_path / given).samples] == ["test", "test", "train", "train", "val"]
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
    write_table(tmp_path / "fitzpatrick17k.csv", [rows[0] | {"qc": "3 Wrongly labelled"}, rows[1] | {"qc": ""}])
    assert [sample.label for sample in read_data(tmp_path).samples] == [None, "melanoma"]


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_midas_goes_by_pathology(place, tmp_path, suffix):
    place(tmp_path / "images", "s-1.jpg", "s-2.jpeg", "s-3.jpg")
    header = ["midas_record_id", "midas_file_name", "midas_distance", "midas_path", "midas_melanoma"]
    rows = [
        [7, "s-1.jpg", "dscope", "malignant- melanoma", "no"],
        [7, "s-2.jpg", "6in", "benign-melanocytic nevus", "yes"],
        [8, "s-3.jpg", "1ft", None, None],
    ]
    if suffix == "csv":
        write_table(tmp_path / "release_midas.csv", [dict(zip(header, row, strict=True)) for row in rows])
    else:
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append(row)
        book.save(tmp_path / "release_midas.xlsx")
    data = read_data(tmp_path)
    assert [(s.label, s.domain, s.group) for s in data.samples] == [
        ("melanoma", "dermoscopic", "midas_7"),
        ("nevus", "clinical", "midas_7"),
        (None, "clinical", "midas_8"),
    ]
    assert "MIDAS" in data.terms[0]


def test_ddi_goes_by_its_disease(place, tmp_path):
    place(tmp_path, "1.png", "2.png", "3.png")
    cases = [("melanoma-in-situ", True), ("a-rare-sarcoma", True), ("seborrheic-keratosis", False)]
    rows = [{"DDI_ID": n, "DDI_file": f"{n}.png", "malignant": m, "disease": d} for n, (d, m) in enumerate(cases, 1)]
    write_table(tmp_path / "ddi_metadata.csv", rows)
    assert [s.label for s in read_data(tmp_path).samples] == ["melanoma", "malignant", "benign_keratosis"]


@pytest.mark.parametrize(
    ("photos", "metadata", "truth"),
    [
        ("MILK10k_Training_Input/IL_1", "MILK10k_Training_Metadata.csv", "MILK10k_Training_GroundTruth.csv"),
        ("images", "supplements/training_input.csv", "supplements/training_gt.csv"),
    ],
)
def test_milk10k_in_both_layouts(place, tmp_path, photos, metadata, truth):
    place(tmp_path / photos, "ISIC_1.JPG", "ISIC_2.jpg")
    rows = [
        {"lesion_id": "IL_1", "image_type": kind, "isic_id": name, "MONET_hair": 0.25}
        for kind, name in (("dermoscopic", "ISIC_1"), ("clinical: close-up", "ISIC_2"))
    ]
    if photos == "images":
        (tmp_path / "supplements").mkdir()
        write_table(
            tmp_path / "metadata.csv", [{"isic_id": row["isic_id"], "diagnosis_1": "Malignant"} for row in rows]
        )
    write_table(tmp_path / metadata, rows)
    write_table(tmp_path / truth, [{"lesion_id": "IL_1", "NV": "0.0", "MEL": "1.0"}])
    data = read_data(tmp_path)
    assert [(s.label, s.domain, s.concepts) for s in data.samples] == [
        ("melanoma", "dermoscopic", (0.25,)),
        ("melanoma", "clinical", (0.25,)),
    ]
    assert "non-commercial" in data.terms[0]
    (tmp_path / photos / "ISIC_2.jpg").unlink()
    with pytest.raises(InputError, match="ISIC_2 is missing"):
        read_data(tmp_path)


def test_real_milk10k_has_its_fixed_split(real_data):
    data = read_data(real_data / "milk10k")
    assert len(data.concepts) == 7
    assert Counter(s.split for s in data.samples if s.label == "melanoma") == {"train": 546, "val": 118, "test": 118}


def test_an_isic_challenges_tables_are_joined(place, tmp_path):
    place(tmp_path / "ISIC_2019_Training_Input", "ISIC_1.jpg", "ISIC_2.jpg")
    truth = [{"image": "ISIC_1", "MEL": 1.0, "NV": 0.0}, {"image": "ISIC_2", "MEL": 0.0, "NV": 1.0}]
    write_table(tmp_path / "ISIC_2019_Training_GroundTruth.csv", truth)
    write_table(
        tmp_path / "ISIC_2019_Training_Metadata.csv", [{"image": f"ISIC_{n}", "lesion_id": f"L{n}"} for n in (2, 1)]
    )
    data = read_data(tmp_path)
    assert [(s.path.stem, s.label, s.group) for s in data.samples] == [
        ("ISIC_1", "melanoma", "l1"),
        ("ISIC_2", "nevus", "l2"),
    ]
    assert "ISIC" in data.terms[0]


def test_two_sets_in_one_folder_are_not_guessed_between(place, tmp_path):
    place(tmp_path, "a.jpg", "b.jpg")
    write_table(tmp_path / "HAM10000_metadata.csv", [{"image_id": "a", "dx": "mel", "lesion_id": 1}])
    write_table(tmp_path / "metadata.csv", [{"img_id": "b", "diagnostic": "NEV", "patient_id": 2}])
    with pytest.raises(InputError, match="ham10000 and pad_ufes_20"):
        read_data(tmp_path)


PUBLIC = {
    "metadata.csv": (
        {"patient_id": "PAT_1", "img_id": "A_1.png", "diagnostic": "MEL", "fitspatrick": "2.0"},
        "melanoma",
    ),
    "HAM10000_metadata": ({"lesion_id": "HAM_1", "image_id": "A_1", "dx": "bkl"}, "benign_keratosis"),
    "ddi_metadata.csv": ({"DDI_ID": 1, "DDI_file": "A_1.png", "malignant": True, "skin_tone": 56}, "malignant"),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_layouts(table, tmp_path, name):
    row, label = PUBLIC[name]
    (tmp_path / "part_2").mkdir()
    shutil.copy(next(table.parent.glob("*.png")), tmp_path / "part_2/a_1.JPG")
    write_table(tmp_path / name, [row])
    (sample,) = read_data(tmp_path).samples
    assert (sample.label, sample.group[-2:]) == (label, "_1")
    write_table(
        tmp_path / name, [{key: "melanotic" if key in ("diagnostic", "dx", "malignant") else row[key] for key in row}]
    )
    with pytest.raises(InputError, match=r"row 2: .*melanotic"):
        read_data(tmp_path)


def test_real_public_sets(real_data):
    pad, ham = (read_data(real_data / name).samples for name in ("pad_ufes_20", "ham10000"))
    assert (len(pad), len({s.group for s in pad}), sum(s.label == "melanoma" for s in pad)) == (696, 549, 30)
    assert (len(ham), len({s.label for s in ham})) == (6503, 7)
