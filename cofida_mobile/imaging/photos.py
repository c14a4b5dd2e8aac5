"""File → upright sRGB pixels at the model's size: the only decoder in the project."""

import io
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms
from PIL.Image import DecompressionBombError

from ..errors import InputError
from .formats import RAW_SUFFIXES, decode_jpeg, open_photo, orientation_of

Pixels = NDArray[np.uint8]  # H×W×3 or N×H×W×3, sRGB
Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels of the upright photo

SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".hif", ".avif",
    ".tif", ".tiff", ".bmp",
})  # fmt: skip
RESIZE_RULE = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter"

_TURN = Image.Transpose
_UPRIGHT = {  # by EXIF orientation
    2: _TURN.FLIP_LEFT_RIGHT, 3: _TURN.ROTATE_180, 4: _TURN.FLIP_TOP_BOTTOM, 5: _TURN.TRANSPOSE, 6: _TURN.ROTATE_270,
    7: _TURN.TRANSVERSE, 8: _TURN.ROTATE_90,
}  # fmt: skip
_REDUCING_GAP = 3  # whole blocks of pixels are averaged first, while three times the size remains
_SRGB = ImageCms.createProfile("sRGB")
_CICP_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_CICP_TO_SRGB = {  # linear light, by the code of the colour primaries in ITU-T H.273
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]),
    12: np.array([[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]]),
}


def read_photo(path: Path, size: int, box: Box | None = None) -> Pixels:
    """The photo, or the box in it, as size×size×3 pixels."""
    return read_photo_at(path, [size], box)[0]


def read_centre(path: Path, size: int, box: Box | None = None) -> Pixels:
    """The central square, resized with a bicubic filter, as CLIP models take their photos."""
    return read_photo_at(path, [size], box, centre=True)[0]


def read_photo_at(path: Path, sizes: Sequence[int], box: Box | None = None, centre: bool = False) -> list[Pixels]:
    """Decode once and resize to each of `sizes`."""
    resampling = Image.Resampling.BICUBIC if centre else Image.Resampling.BILINEAR
    if path.suffix.lower() in RAW_SUFFIXES:
        raise InputError(f"{path}: a RAW picture has no one rendering; export it as JPEG")
    try:
        with path.open("rb") as file:
            photo = header = open_photo(file)
            if header.format != "JPEG":
                header.load()  # in full, never a HEIC's thumbnail. HEIC and TIFF come out upright
            orientation = orientation_of(header)
            region = _region(header.size[::-1] if 5 <= orientation <= 8 else header.size, box)
            left, top, right, bottom = _central_square(region) if centre else region
            reduction = 1
            if header.format == "JPEG":
                room = min(right - left, bottom - top) / (2 * max(sizes))  # twice the model's size must remain
                reduction = next((factor for factor in (8, 4, 2) if factor <= room), 1)
                file.seek(0)
                photo = decode_jpeg(header, file.read(), reduction)
            photo = _opaque_8bit(photo.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else photo)
            region = (left / reduction, top / reduction, right / reduction, bottom / reduction)
            # Colour is converted after the resize, where there are a few hundred times fewer pixels.
            return [
                _to_srgb(photo.resize((size, size), resampling, region, _REDUCING_GAP), header.info) for size in sizes
            ]
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}".strip()) from None


def _region(upright_size: tuple[int, ...], box: Box | None) -> Box:
    width, height = upright_size
    left, top, right, bottom = box or (0, 0, width, height)
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise ValueError(f"the lesion box {box} does not lie inside the upright {width}×{height} photo")
    return left, top, right, bottom


def _central_square(region: Box) -> Box:
    left, top, right, bottom = region
    x, y, half = (left + right) / 2, (top + bottom) / 2, min(right - left, bottom - top) / 2
    return x - half, y - half, x + half, y + half


def _opaque_8bit(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        return Image.fromarray(np.rint(np.asarray(photo) / 257).astype(np.uint8))
    mode = photo.mode if photo.mode in ("L", "CMYK") else "L" if photo.mode in ("1", "LA") else "RGB"
    if photo.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA")).convert(mode)
    return photo if photo.mode == mode else photo.convert(mode)


def _to_srgb(photo: Image.Image, info: dict) -> Pixels:
    if profile := info.get("icc_profile"):
        transform = _icc_transform(profile, photo.mode)
        return np.array(transform.apply(photo.convert(transform.input_mode)))
    pixels = np.array(photo.convert("RGB"))
    cicp = info.get("nclx_profile") or {}  # a HEIF may name its colour space instead of embedding it
    if cicp.get("transfer_characteristics") in _CICP_HDR_TRANSFERS:
        raise ValueError("an HDR (PQ or HLG) photo has no one sRGB rendering; save it in standard range")
    if (matrix := _CICP_TO_SRGB.get(cicp.get("color_primaries", 1))) is None:
        return pixels
    coded = pixels / 255
    light = (np.where(coded > 0.04045, ((coded + 0.055) / 1.055) ** 2.4, coded / 12.92) @ matrix.T).clip(0, 1)
    coded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return np.rint(255 * coded).astype(np.uint8)


@lru_cache(maxsize=32)
def _icc_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if mode == "L" and source.profile.xcolor_space.strip() == "RGB":
            mode = "RGB"  # editors keep a photo's RGB profile when they turn it grey
        # The transform's one-pixel cache is not safe to share between threads.
        return ImageCms.buildTransform(source, _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        raise ValueError("its colour profile is damaged, so its colours are unknown") from None


class Origin(NamedTuple):
    camera: str | None  # make and model
    screenshot: bool


def read_origin(path: Path) -> Origin:
    """What a readable photo's EXIF says made it. No pixel is decoded."""
    make = model = comment = ""
    with path.open("rb") as file, suppress(SyntaxError, struct.error, ValueError, TypeError):  # its EXIF may be damaged
        exif = Image.Exif()
        exif.load(open_photo(file).info.get("exif") or b"")
        make, model = (str(exif.get(tag, "")).strip(" \0") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
        comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment, "")
    camera = model if model.casefold().startswith(make.casefold()) else f"{make} {model}".strip()
    return Origin(camera or None, "screenshot" in f"{comment} {path.name}".casefold())
