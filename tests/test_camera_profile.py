import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from cofida_mobile import api
from cofida_mobile.calibration.appearance import Appearance, Optics
from cofida_mobile.calibration.profile import Profile
from cofida_mobile.calibration.transforms import camera_transform
from cofida_mobile.data import read_data
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.degradations import degrade
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.imaging.statistics import measure


@pytest.fixture(scope="module", params=["drawn", "real"])
def sets(request):
    """Source photos, their statistics, and other photos of the same camera."""
    if request.param == "drawn":
        photos = random_lesions(300, 96)
    else:
        samples = read_data(request.getfixturevalue("real_data") / "milk10k").samples
        photos = np.stack([read_photo(s.path, 128) for s in samples[:600] if s.domain == "clinical"])
    return photos[:150], DomainStatistics.of_photos(photos[:150]), photos[150:]


def profile_of(photos, reference):
    return Profile.of("test", np.stack([measure(photo) for photo in photos]), len(photos[0]), "source", reference)


def shifted(photo, offset=(6, -5, 9)):
    lab = cv2.cvtColor(photo.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) + np.float32(offset)
    return np.rint(255 * cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)).astype(np.uint8)


def test_a_known_colour_shift_and_blur_are_recovered(sets):
    source, reference, _ = sets
    profile = profile_of([cv2.GaussianBlur(shifted(photo), (0, 0), 0.9) for photo in source], reference)
    assert np.subtract(profile.lab_mean, Appearance.of(reference).lab_mean) == pytest.approx([6, -5, 9], abs=0.5)
    assert profile.optics.gaussian_blur == pytest.approx(0.9, abs=0.12)
    assert profile.optics.kind in ("gaussian_blur", "defocus")
    assert profile.is_new_camera


@pytest.mark.parametrize(("kernel", "degrees"), [(np.ones((1, 5)), 0), (np.ones((5, 1)), 90), (np.eye(5), 45)])
def test_motion_is_told_from_defocus(sets, kernel, degrees):
    source, reference, _ = sets
    optics = profile_of([cv2.filter2D(photo, -1, kernel / 5) for photo in source], reference).optics
    assert optics.kind == "motion_blur"
    assert abs((optics.motion_degrees - degrees + 90) % 180 - 90) < 15


def test_transformed_source_photos_measure_like_the_target(sets):
    source, reference, others = sets
    profile = profile_of([cv2.GaussianBlur(shifted(photo), (0, 0), 0.9) for photo in others], reference)
    transform = camera_transform(profile, p=1, seed=0)
    imitated = profile_of([transform(image=photo)["image"] for photo in source], reference)
    assert imitated.lab_mean == pytest.approx(profile.lab_mean, abs=0.6)
    assert imitated.lab_std == pytest.approx(profile.lab_std, rel=0.08)
    assert imitated.laplacian_variance == pytest.approx(profile.laplacian_variance, rel=0.2)


def test_other_photos_of_one_camera_are_no_new_camera_and_a_sharper_one_gets_no_blur(sets):
    _, reference, others = sets
    assert not profile_of(others[:50], reference).is_new_camera
    sharp = [cv2.addWeighted(photo, 2, cv2.GaussianBlur(photo, (0, 0), 1), -1, 0) for photo in others]
    optics = profile_of(sharp, reference).optics
    assert optics == Optics(kind="sharpening", sharpening=optics.sharpening, noise=optics.noise)


def test_the_largest_difference_comes_first_in_words_and_a_tables_end_is_no_measurement(sets):
    source, reference, _ = sets
    random = np.random.default_rng(0)

    def look(change):
        return profile_of([change(photo) for photo in source], reference).look()

    assert re.search(r"photos are bluer by 1[3-6] CIELAB", look(lambda photo: shifted(photo, (0, 0, -15))))
    assert "noisier by" in look(lambda photo: degrade(photo, "noise", 9, random))
    assert "sharpened by" in look(lambda photo: degrade(photo, "sharpening", 1.5, random))
    assert "by over " in look(lambda photo: degrade(photo, "noise", 40, random))


def test_a_distance_whose_interval_holds_the_limit_is_undecided(sets):
    _, reference, others = sets
    profile = profile_of(others[:50], reference)
    for bounds, said in (((1.6, 2.4), "undecided"), ((2.1, 3), "another camera"), ((0, 1.9), "Other patients")):
        assert said in profile.changed(intervals={"distance": bounds}).conclusion()


def test_flips_run_at_their_stated_chance(sets):
    source, reference, _ = sets
    assert [step.p for step in camera_transform(profile_of(source[:20], reference)).transforms[:3]] == [0.5] * 3


def write_photos(folder, photos, model=None, prefix="secret"):
    folder.mkdir(exist_ok=True)
    exif = Image.Exif()
    if model:
        exif[272] = model
        exif.get_ifd(0x8825)[18] = "secret place"
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / f"{prefix}{number}.jpg", exif=exif, quality=95)
    return folder


def test_calibrate_writes_a_profile_with_nothing_private(run, tmp_path, command):
    folder = write_photos(tmp_path / "phone", random_lesions(40, 64), "<script>Phone")
    (folder / "clip.MOV").touch()
    out = tmp_path / "phone.json"
    result = command("calibrate", folder, "--model", run, "--out", out)
    stored, page = json.loads(out.read_text()), out.with_suffix(".html").read_text()
    assert (result.status, stored["photos"], stored["warnings"], len(stored["meta_domains"])) == (0, 40, [], 2)
    assert stored.keys() >= {"format", "lab_mean", "lab_std", "laplacian_variance"}
    assert stored["intervals"]["l_mean"][0] < stored["lab_mean"][0] < stored["intervals"]["l_mean"][1]
    assert "1 .mov" in result.err
    assert "secret" not in out.read_text() + page
    assert "<script>" not in page
    assert "image/jpeg" not in page
    assert command("calibrate", folder, "--model", run, "--out", out).status == 2


def test_source_photos_enter_the_report_only_when_asked(run, table, tmp_path):
    api.calibrate(
        write_photos(tmp_path / "phone", random_lesions(12, 64)), tmp_path / "p.json", model=run, source=table
    )
    assert (tmp_path / "p.html").read_text().count("data:image/jpeg") == 12


def test_outliers_are_left_out_and_named(run, tmp_path, capfd):
    photos = random_lesions(22, 64)
    folder = write_photos(tmp_path / "phone", [*photos[:20], photos[20] // 10, photos[21] // 20 + 243])
    screen = Image.new("RGB", (300, 600), "#dde")
    ImageDraw.Draw(screen).rectangle((20, 100, 280, 200), "black")
    screen.save(folder / "IMG_1.PNG")
    profile = api.calibrate(folder, tmp_path / "p.json", model=run)
    assert profile.photos == 20
    assert all(word in " ".join(profile.warnings) for word in ("1 dark", "1 blown out", "1 screenshot", "Only 20"))
    assert "IMG_1.PNG" in capfd.readouterr().err


@pytest.mark.parametrize("models", [("Phone A", "Phone B"), (None, None)])
def test_mixed_cameras_are_noticed_with_or_without_exif(run, tmp_path, models):
    photos = random_lesions(40, 64)
    write_photos(tmp_path / "phone", photos[:20], models[0], "a")
    write_photos(tmp_path / "phone", [shifted(photo, (0, -25, -30)) for photo in photos[20:]], models[1], "b")
    assert "Make a profile for each" in api.calibrate(tmp_path / "phone", tmp_path / "p.json", model=run).warnings[0]


def test_calibrate_needs_no_torch(run, table, tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "cofida_mobile", "calibrate", table.parent, "--model", run]
    imports = subprocess.run([*line, "--out", tmp_path / "p.json"], capture_output=True, text=True, check=True).stderr
    assert "jinja2" in imports
    assert "torch" not in imports


def test_files_straight_off_phones(run, real_data, tmp_path, capfd):
    profile = api.calibrate(real_data / "phone_files", tmp_path / "p.json", model=run)
    assert any("cameras. Make a profile for each" in warning for warning in profile.warnings)
    assert "iPhone 13 Pro Max" in capfd.readouterr().err


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 3}'])
def test_a_damaged_profile_is_named(tmp_path, content):
    (path := tmp_path / "broken.json").write_text(content)
    with pytest.raises(InputError, match=r"broken\.json"):
        Profile.load(path)
