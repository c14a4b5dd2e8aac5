import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import read_rows, write_lesions, write_table
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cofida_mobile.data import Dataset, Sample, cache, read_data
from cofida_mobile.data.splits import with_splits
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import read_photo


@pytest.fixture
def small(tmp_path):
    return write_lesions(tmp_path / "data", 6)


def test_every_bad_row_is_named_at_once(small):
    rows = read_rows(small)
    rows[0]["concept_dark"], rows[1]["concept_red"], rows[2]["path"] = "", "1.5", "absent.png"
    with pytest.raises(InputError) as error:
        read_data(write_table(small, rows))
    for part in ("row 2: concept_dark is empty", "row 3: concept_red is 1.5, outside 0–1", "absent.png"):
        assert part in str(error.value)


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
    resaved = dataset([("melanoma", "one", "a"), ("nevus", "two", "b")])
    resaved = resaved.having(replace(sample, original="a") for sample in resaved.samples)
    with pytest.raises(InputError, match="different labels"):
        with_splits(resaved)
    for kept in (replace(resaved, published=True), resaved.having(replace(s, group="one") for s in resaved.samples)):
        assert "different labels were kept" in with_splits(kept).remarks[0]
    data = dataset([("nevus", "g", "a"), ("nevus", "g", "b")])
    with pytest.raises(InputError, match="two splits"):
        with_splits(data.having(replace(s, split=p) for s, p in zip(data.samples, ["train", "test"], strict=True)))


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


def in_folders(small, root, place):
    for row in read_rows(small):
        (path := root / place.format(**row)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(small.parent / row["path"], path)
    return root


def test_a_folder_for_each_lesion_is_its_group(small, tmp_path):
    found = read_data(in_folders(small, tmp_path / "classes", "{label}/{group}/{domain}.png")).samples
    assert {(s.digest, s.label, s.group) for s in found} == {
        (s.digest, s.label, s.group) for s in read_data(small).samples
    }


def test_a_network_drives_thumbnails_are_passed_over_and_counted(small, tmp_path):
    in_folders(small, tmp_path / "classes", "{label}/@eaDir/{path}/SYNOPHOTO_THUMB_M.png")
    data = read_data(in_folders(small, tmp_path / "classes", "{label}/{path}"))
    assert (len(data.samples), "3 system folders" in data.remarks[0]) == (12, True)


def test_nothing_that_may_be_a_photo_is_dropped_unseen(small, tmp_path, run, command):
    root = in_folders(small, tmp_path / "classes", "{label}/{path}")
    for name in ("no suffix", "stereo.mpo"):
        Image.open(next(root.glob("nevus/*.png"))).save(root / "nevus" / name, "JPEG")
    (root / "nevus/raw.dng").write_bytes(b"II*\0")
    result = command("predict", root, "--model", run)
    assert (result.status, "of 14 flagged" in result.out, "raw.dng" in result.err) == (2, True, True)
    (root / "scc").symlink_to(tmp_path / "unplugged")
    with pytest.raises(InputError, match=r"scc: a link to .*unplugged"):
        read_data(root)


def test_an_unknown_table_beside_photos_is_not_ignored(small, tmp_path):
    shutil.copy(small, in_folders(small, tmp_path / "download", "images/{path}") / "labels.csv")
    with pytest.raises(InputError, match=r"could be in labels\.csv, or be folder names such as 'images'"):
        read_data(tmp_path / "download")


def test_two_files_of_one_name_are_an_error_unless_they_are_copies(small, tmp_path):
    root = in_folders(small, tmp_path / "download", "images/{path}")
    table = write_table(
        root / "t.csv", [{"image_id": row["path"][:-4], "dx": row["label"]} for row in read_rows(small)]
    )
    in_folders(small, root, "backup/{path}")
    assert [s.digest for s in read_data(table).samples] == [s.digest for s in read_data(small).samples]
    mask = Image.open(path := root / "backup/patient0x0_clinical.png").convert("L").point(lambda v: 255 * (v < 100))
    mask.save(path)
    with pytest.raises(InputError, match=r"backup/patient0x0_clinical.png or .*images/patient0x0_clinical.png"):
        read_data(table)


def test_one_domain_or_tone_has_one_spelling(small):
    changes = [{"domain": "clinical", "skin_tone": "IV"}, {"domain": "Clinical.", "skin_tone": "iv"}]
    data = read_data(write_table(small, [row | changes[n % 2] for n, row in enumerate(read_rows(small))]))
    assert {(sample.domain, sample.skin_tone) for sample in data.samples} == {("clinical", "IV")}
