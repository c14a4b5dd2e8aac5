"""Pictures stored as phones store them. Each kind of file exposes one way to decode it wrongly."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from cofida_mobile.imaging.formats import decode_jpeg, open_photo, orientation_of
from cofida_mobile.imaging.photos import Pixels

from . import display_p3

_GRAIN = 12  # levels either way. A resize with antialiasing averages it out, and any other lets it through
_TURN = Image.Transpose
# What the camera stores so that each EXIF orientation shows the picture upright.
_STORED_AS = {
    6: _TURN.ROTATE_90,
    8: _TURN.ROTATE_270,
    3: _TURN.ROTATE_180,
    2: _TURN.FLIP_LEFT_RIGHT,
    4: _TURN.FLIP_TOP_BOTTOM,
    5: _TURN.TRANSPOSE,
    7: _TURN.TRANSVERSE,
}


@dataclass(frozen=True)
class Kind:
    name: str
    # Upright, in multiples of the model's size. Never square, so that a centre crop shows.
    shape: tuple[int, int] = (4, 3)
    size: tuple[int, int] | None = None  # in pixels, instead of `shape`
    orientation: int = 1
    p3: bool = False
    transparent: bool = False

    @property
    def suffix(self) -> str:
        return ".png" if self.transparent else ".jpg"


FULL_SIZE = Kind("12-MP rotated Display P3 JPEG", size=(3024, 4032), orientation=6, p3=True)
_IN_TURN = (
    *[Kind("plain JPEG")] * 6,
    *[Kind("rotated JPEG", (3, 4), orientation=orientation) for orientation in _STORED_AS],
    *[Kind("Display P3 JPEG", p3=True)] * 6,
    Kind("transparent PNG", transparent=True),
)


def kind_for(index: int) -> Kind:
    """Full-size files are slow to write and to send, so there are only two."""
    return FULL_SIZE if index < 2 else _IN_TURN[index % len(_IN_TURN)]


def encode(pixels: Pixels, kind: Kind, seed: int) -> bytes:
    """A file that decodes to about `pixels` by the resize rule."""
    size = kind.size or (kind.shape[0] * len(pixels), kind.shape[1] * len(pixels))
    enlarged = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))
    grain = np.random.default_rng(seed).integers(-_GRAIN, _GRAIN + 1, (*enlarged.shape[:2], 1), np.int16)
    photo = Image.fromarray((enlarged + grain).clip(0, 255).astype(np.uint8))
    exif, file = Image.Exif(), io.BytesIO()
    if kind.p3:
        photo = display_p3.from_srgb(photo)
    if kind.orientation != 1:
        photo = photo.transpose(_STORED_AS[kind.orientation])
        exif[ExifTags.Base.Orientation] = kind.orientation
    if kind.transparent:
        photo.putalpha(255)
        photo.paste((0, 0, 0, 0), (0, 0, photo.width // 5, photo.height // 5))
        photo.save(file, "PNG", compress_level=1)
    else:
        photo.save(file, "JPEG", quality=90, exif=exif, icc_profile=display_p3.profile() if kind.p3 else None)
    return file.getvalue()


def without_metadata(path: Path) -> tuple[str, bytes]:
    """The suffix and content of a new file with the photo's pixels, orientation and colour profile, and nothing else.

    It is encoded afresh, because a place or a name may also lie in XMP, in a comment, or in a second picture.
    """
    with path.open("rb") as source:
        photo = open_photo(source)
        if photo.format == "JPEG":
            source.seek(0)
            pixels = decode_jpeg(photo, source.read(), 1).copy()
        else:
            pixels = photo.convert("RGBA") if photo.has_transparency_data else photo.copy()
        exif, file = Image.Exif(), io.BytesIO()
        exif[ExifTags.Base.Orientation] = orientation_of(photo)
    pixels.info = {key: photo.info[key] for key in ("icc_profile", "nclx_profile") if photo.info.get(key)}
    if photo.format == "HEIF":  # its decoder has already turned it upright
        pillow_heif.from_pillow(pixels).save(file, quality=90, enc_params={"preset": "ultrafast"})
        return ".heic", file.getvalue()
    suffix = {"JPEG": ".jpg", "WEBP": ".webp"}.get(photo.format or "", ".png")
    pixels.save(
        file, Image.registered_extensions()[suffix], quality=95, exif=exif, icc_profile=pixels.info.get("icc_profile")
    )
    return suffix, file.getvalue()
