import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from cofida_mobile.errors import InputError
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import read_origin, read_photo
from cofida_mobile.imaging.statistics import MEASURES, measure


@pytest.fixture(scope="module")
def scene():
    """Not square and not symmetric, so that any wrong turn or flip shows."""
    pixels = np.array(Image.fromarray(random_lesions(1, 256)[0]).resize((640, 480)))
    pixels[:120, :200] = (30, 90, 200)
    return Image.fromarray(pixels)


def shrunk(photo, box=None):
    return np.array(photo.resize((64, 64), Image.Resampling.BILINEAR, box))


def distance(a, b):
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "avif", "tif", "bmp"])
def test_every_format_gives_the_same_pixels(scene, tmp_path, suffix):
    scene.save(path := tmp_path / f"photo.{suffix}", **({} if suffix == "tif" else {"quality": 95}))
    assert distance(read_photo(path, 64), shrunk(scene)) < 1.5


STORED_AS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE",
    8: "ROTATE_270",
}  # fmt: skip


@pytest.mark.parametrize("suffix", ["jpg", "heic", "png", "avif", "tif"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_rotations_come_out_upright_and_boxes_follow(scene, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    path = tmp_path / f"photo.{suffix}"
    scene.transpose(Image.Transpose[STORED_AS[orientation]]).save(
        path, exif=exif.tobytes(), **({} if suffix == "tif" else {"quality": 95})
    )
    assert distance(read_photo(path, 64), shrunk(scene)) < 1.5
    assert distance(read_photo(path, 64, (50, 20, 400, 330)), shrunk(scene, (50, 20, 400, 330))) < 2


@pytest.mark.parametrize("size", [(1001, 751), (2017, 1513), (515, 2047)])
def test_decoding_at_reduced_size_matches_a_full_decode(scene, tmp_path, size):
    scene.resize(size).save(path := tmp_path / "large.jpg", quality=92)
    assert distance(read_photo(path, 64), shrunk(Image.open(path).convert("RGB"))) < 0.6


def test_a_heif_that_names_display_p3_is_converted(tmp_path):
    # sRGB (200, 60, 40), as CSS Color 4 converts it to Display P3.
    photo = pillow_heif.from_pillow(Image.new("RGB", (64, 64), (185, 71, 51)))
    photo.save(path := tmp_path / "p3.heic", quality=-1, color_primaries=12, transfer_characteristics=13)
    assert np.abs(read_photo(path, 32)[16, 16].astype(int) - (200, 60, 40)).max() <= 3


def test_an_embedded_profile_is_applied(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    Image.new("RGB", (40, 40), (200, 100, 20)).save(path := tmp_path / "photo.png", icc_profile=swapped)
    assert np.abs(read_photo(path, 32)[0, 0].astype(int) - (20, 100, 200)).max() <= 1


def test_alpha_is_laid_on_white_and_16_bits_are_scaled(tmp_path):
    Image.new("RGBA", (40, 40), (0, 0, 0, 64)).save(tmp_path / "alpha.png")
    Image.fromarray(np.full((40, 40), 100 * 257, np.uint16)).save(tmp_path / "deep.png")
    Image.new("CMYK", (40, 40), (0, 255, 255, 0)).save(tmp_path / "print.jpg")
    assert (read_photo(tmp_path / "alpha.png", 32) == 191).all()
    assert (read_photo(tmp_path / "deep.png", 32) == 100).all()
    assert distance(read_photo(tmp_path / "print.jpg", 32), np.array([255, 0, 0])) < 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
def test_grey_photos(scene, tmp_path, suffix):
    scene.convert("L").save(path := tmp_path / f"grey.{suffix}", quality=95)
    assert distance(read_photo(path, 64), shrunk(scene.convert("L").convert("RGB"))) < 1


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_10_bit_heif(scene, tmp_path, mode):
    deep = np.asarray(scene.convert(mode), np.uint16) * 257
    pillow_heif.from_bytes(f"{mode};16", scene.size, deep.tobytes()).save(path := tmp_path / "deep.heif", quality=95)
    assert pillow_heif.open_heif(path).info["bit_depth"] == 10
    assert distance(read_photo(path, 64), shrunk(scene.convert(mode).convert("RGB"))) < 1.5


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_cut_off_photo_is_named(scene, tmp_path, suffix, share):
    scene.save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read_photo(path, 64)


def test_a_photo_past_the_limit_is_refused_from_its_header(tmp_path):
    Image.new("L", (8, 8)).save(small := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + small.getvalue()[24:29]
    content = small.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + small.getvalue()[33:]
    (path := tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(InputError, match="260 megapixels"):
        read_photo(path, 64)


def test_files_from_real_phones_match_a_plain_full_decode(real_data):
    paths = sorted((real_data / "phone_files").iterdir())
    assert len(paths) >= 9
    for path in paths:
        photo = ImageOps.exif_transpose(Image.open(path))
        if profile := photo.info.get("icc_profile"):
            photo = ImageCms.profileToProfile(photo, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
        full = np.array(photo.convert("RGB").resize((192, 192), Image.Resampling.BILINEAR))
        assert distance(read_photo(path, 192), full) < 1, path.name


def test_statistics_of_known_images():
    red = dict(zip(MEASURES, measure(np.full((32, 32, 3), (255, 0, 0), np.uint8)), strict=True))
    assert [red["l_mean"], red["a_mean"], red["b_mean"]] == pytest.approx([53.24, 80.09, 67.20], abs=0.1)
    stripes = np.zeros((32, 32, 3), np.uint8)
    stripes[:, ::4] = 255
    assert dict(zip(MEASURES, measure(stripes), strict=True))["gradient_axial"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("exif", [b"Exif\0\0" + bytes(20), b"Exif\0\0II*\0"])
def test_damaged_exif_names_no_camera(scene, tmp_path, exif):
    scene.save(path := tmp_path / "photo.jpg", exif=exif)
    assert read_origin(path) == (None, False)


def jpeg(photo, **options):
    photo.save(content := io.BytesIO(), "JPEG", quality=90, **options)
    return content.getvalue()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_is_whole_when_its_pixels_are_whatever_its_end_marker(scene, tmp_path, mode, options):
    content, path = jpeg(scene.convert(mode), **options), tmp_path / "photo.jpg"
    path.write_bytes(content)
    good = read_photo(path, 64)
    for whole in (content[:-2], content + b"a maker's trailer", content[:-2] + bytes(9) + content[-2:]):
        path.write_bytes(whole)
        assert (read_photo(path, 64) == good).all()
    for end in (len(content) // 2, len(content) - 400, content.rindex(b"\xff\xda")):
        path.write_bytes(content[:end] + b"\xff\xd9")
        with pytest.raises(InputError, match=r"photo\.jpg"):
            read_photo(path, 64)


def test_only_the_orientation_is_read_of_exif(scene, tmp_path):
    # Orientation 6, and a resolution that is text where a fraction belongs.
    tags = struct.pack("<HHHIHH", 2, 274, 3, 1, 6, 0) + struct.pack("<HHI4sI", 282, 2, 3, b"72", 0)
    sideways = scene.transpose(Image.Transpose.ROTATE_90)
    sideways.save(path := tmp_path / "photo.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags, quality=95)
    assert distance(read_photo(path, 64), shrunk(scene)) < 1.5
    for suffix in ("jpg", "webp", "png"):
        scene.save(path := tmp_path / f"xmp.{suffix}", exif=b"Exif\0\0<x:xmpmeta/>", dpi=(72, 72), quality=95)
        assert distance(read_photo(path, 64), shrunk(scene)) < 1.5


def test_a_raw_files_preview_and_a_stack_of_pictures_are_refused(scene, tmp_path):
    scene.save(raw := tmp_path / "raw.tif", tiffinfo={50706: b"\1\4\0\0"})
    scene.save(stack := tmp_path / "stack.tif", save_all=True, append_images=[scene])
    for path, cause in ((raw, "RAW"), (stack, "2 pictures")):
        with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
            read_photo(path, 64)
