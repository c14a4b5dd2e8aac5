import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from conftest import read_rows, write_lesions, write_table
from hypothesis import given
from hypothesis import strategies as st

from cofida_mobile.data import Dataset, Sample, cache, read_data
from cofida_mobile.data.diagnoses import canonical
from cofida_mobile.data.labels import class_indices, define_task
from cofida_mobile.data.splits import with_splits
from cofida_mobile.data.tables import read_table
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import read_photo


@pytest.fixture
def small(tmp_path):
    return write_lesions(tmp_path / "data", 6)


AS_SAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(";0.", ";0,"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "title rows": lambda text: "Lesions, 2026\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,,\n\n"),
    "letter case": lambda text: text.replace("path,label", " Path , LABEL").replace("melanoma", "Melanoma "),
    "Windows paths": lambda text: text.replace("\npatient", "\n.\\patient"),
}


@pytest.mark.parametrize("change", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(small, change):
    (other := small.with_name("other.csv")).write_text(change(small.read_text()), encoding="utf-8")
    assert read_data(other).samples == read_data(small).samples


def test_excel_reads_like_csv(small):
    book, rows = openpyxl.Workbook(), read_rows(small)
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for cells in [
        ["A title"],
        list(rows[0]),
        *([float(cell) if cell[0].isdigit() else cell for cell in row.values()] for row in rows),
    ]:
        sheet.append(cells)
    book.save(other := small.with_name("other.xlsx"))
    assert read_data(other).samples == read_data(small).samples


def test_every_bad_row_is_named_at_once(small):
    rows = read_rows(small)
    rows[0]["concept_dark"], rows[1]["concept_red"], rows[2]["path"] = "", "1.5", "absent.png"
    with pytest.raises(InputError) as error:
        read_data(write_table(small, rows))
    for part in ("row 2: concept_dark is empty", "row 3: concept_red is 1.5, outside 0–1", "absent.png"):
        assert part in str(error.value)


@given(
    st.binary(max_size=200) | st.text('path,;"\n\r\tx\0', max_size=60).map(str.encode), st.sampled_from(["csv", "xlsx"])
)
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, content, suffix):
    (path := tmp_path_factory.getbasetemp() / f"fuzz.{suffix}").write_bytes(content)
    try:
        assert "path" in read_table(path, ["path"])[0]
    except InputError as error:
        assert path.name in str(error)


def test_class_folders(small, tmp_path, capfd):
    for row in read_rows(small):
        (folder := tmp_path / "classes" / row["label"].upper()).mkdir(parents=True, exist_ok=True)
        shutil.copy(small.parent / row["path"], folder)
    (folder / "clip.mov").touch()
    (folder / "._hidden.png").touch()
    assert Counter(s.label for s in read_data(folder.parent).samples) == {"melanoma": 4, "nevus": 4, "bcc": 4}
    assert "1 hidden, 1 .mov" in capfd.readouterr().err
    shutil.copy(small.parent / row["path"], folder.parent)
    with pytest.raises(InputError, match="beside them"):
        read_data(folder.parent)


def test_milk10k_layout(small, tmp_path):
    (photos := tmp_path / "milk" / "MILK10k_Training_Input" / "IL_1").mkdir(parents=True)
    for name, photo in zip(["ISIC_1.JPG", "ISIC_2.jpg"], small.parent.glob("*.png"), strict=False):
        shutil.copy(photo, photos / name)
    metadata = [
        {"lesion_id": "IL_1", "image_type": kind, "isic_id": name, "MONET_hair": 0.25}
        for kind, name in (("dermoscopic", "ISIC_1"), ("clinical: close-up", "ISIC_2"))
    ]
    write_table(tmp_path / "milk/MILK10k_Training_Metadata.csv", metadata)
    write_table(tmp_path / "milk/MILK10k_Training_GroundTruth.csv", [{"lesion_id": "IL_1", "NV": "0.0", "MEL": "1.0"}])
    data = read_data(tmp_path / "milk")
    assert [(s.label, s.domain, s.concepts) for s in data.samples] == [
        ("melanoma", "dermoscopic", (0.25,)),
        ("melanoma", "clinical", (0.25,)),
    ]
    assert "non-commercial" in data.terms[0]
    (photos / "ISIC_2.jpg").unlink()
    with pytest.raises(InputError, match="ISIC_2 is missing"):
        read_data(tmp_path / "milk")


def test_real_milk10k_has_its_fixed_split(real_data):
    data = read_data(real_data / "milk10k")
    assert len(data.concepts) == 7
    assert Counter(s.split for s in data.samples if s.label == "melanoma") == {"train": 546, "val": 118, "test": 118}


def dataset(rows):
    samples = (Sample(Path(f"{n}.jpg"), label, group, digest=digest) for n, (label, group, digest) in enumerate(rows))
    return Dataset(Path("data"), tuple(samples))


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 60)), min_size=1, max_size=80), st.randoms())
def test_no_lesion_or_copy_crosses_the_split_and_order_is_irrelevant(pairs, random):
    data = dataset([("ab"[photo % 2], f"g{group}", f"d{photo}") for group, photo in pairs])
    split = with_splits(data).samples
    seen = defaultdict(set)
    for sample in split:
        seen[sample.group].add(sample.split)
        seen[sample.digest].add(sample.split)
    assert all(len(splits) == 1 for splits in seen.values())
    assert set(with_splits(data.having(random.sample(data.samples, len(pairs)))).samples) == set(split)


def test_the_split_is_stratified_70_15_15():
    data = with_splits(dataset([("melanoma" if n < 20 else "nevus", f"g{n}", f"d{n}") for n in range(220)]))
    assert Counter(s.split for s in data.samples if s.label == "melanoma") == {"train": 14, "val": 3, "test": 3}
    assert Counter(s.split for s in data.samples if s.label == "nevus") == {"train": 140, "val": 30, "test": 30}


def test_contradictions_are_caught():
    with pytest.raises(InputError, match="different labels"):
        with_splits(dataset([("melanoma", None, "same"), ("nevus", None, "same")]))
    data = dataset([("nevus", "g", "a"), ("nevus", "g", "b")])
    with pytest.raises(InputError, match="two splits"):
        with_splits(data.having(replace(s, split=p) for s, p in zip(data.samples, ["train", "test"], strict=True)))


def test_diagnoses_are_never_matched_by_substring():
    assert {canonical(name) for name in ("MEL", " Melanoma", "melanoma (in situ)")} == {"melanoma"}
    assert "melanoma" not in {canonical(name) for name in ("melanosis", "melanocytic nevus", "non-melanoma")}
    with pytest.raises(InputError, match="is 'amelanotic_melanoma' a melanoma"):
        define_task(dataset([("melanoma", None, "a"), ("amelanotic_melanoma", None, "b")]), ["melanoma"], False)


def test_an_unknown_diagnosis_is_not_learnt_as_a_negative():
    with pytest.raises(InputError, match="leave the label empty"):
        define_task(dataset([("melanoma", None, "a"), (canonical("N/A"), None, "b")]), ["melanoma"], False)


def test_data_for_another_task_is_an_error():
    task = define_task(dataset([("melanoma", None, "a"), ("nevus", None, "b")]), ["MEL"], False)
    assert class_indices(dataset([("bcc", None, "a"), ("melanoma", None, "b"), (None, None, "c")]), task).tolist() == [
        0,
        1,
        -1,
    ]
    with pytest.raises(InputError, match=r"another task.*'malignant'"):
        class_indices(dataset([("benign", None, "a"), ("malignant", None, "b")]), task)


def test_the_cache_decodes_once_while_it_has_room(small, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 5 * 3 * (32**2 + 40**2))
    samples = read_data(small).samples
    photos = cache.PhotoCache(samples, [32, 40])
    expected = [read_photo(sample.path, 40) for sample in samples]
    for sample in samples[:5]:
        sample.path.unlink()
    assert all((photos.get(index, 1) == pixels).all() for index, pixels in enumerate(expected))
    samples[5].path.unlink()
    with pytest.raises(InputError):
        photos.get(5)


def test_paths_are_followed_as_windows_and_macos_would(small):
    rows = read_rows(small)[:2]
    (small.parent / "Fotos").mkdir()
    photo = (small.parent / rows[0]["path"]).rename(small.parent / "Fotos/le\u0301sion.PNG")
    rows[0]["path"] = "fotos\\L\u00e9sion.png"
    assert read_data(write_table(small, rows)).samples[0].path.samefile(photo)
    rows[1]["path"] = "C:\\Users\\photo.png"
    with pytest.raises(InputError, match=r"row 3: .* Windows drive"):
        read_data(write_table(small, rows))


def test_a_lesion_with_two_labels_is_refused_and_a_group_with_two_is_named(small, capfd):
    rows = read_rows(small)
    rows[1]["label"] = "nevus"
    assert len(read_data(write_table(small, rows)).samples) == 12
    assert "patient0x0 (melanoma, nevus)" in capfd.readouterr().err
    with pytest.raises(InputError, match="row 3: 'nevus', but 'melanoma' for that lesion"):
        read_data(write_table(small, [row | {"lesion": 1} for row in rows]))


@pytest.mark.parametrize("label", ["Mélanome", "mel in situ", "MM", "SSM", "malignant", "pending"])
def test_what_might_be_a_melanoma_is_never_a_negative(label):
    samples = tuple(Sample(Path("a.jpg"), canonical(name)) for name in ("melanoma", "nevus", "melasma", label))
    assert define_task(Dataset(Path("t.csv"), samples[:3]), ["melanoma"], False).labels["melasma"] == "other"
    with pytest.raises(InputError, match=canonical(label)):
        define_task(Dataset(Path("t.csv"), samples), ["melanoma"], False)
