"""Opening photo files, and decoding JPEG so that lost rows are noticed.

Pillow's own `Image.open` takes its pixel limit and its HEIF support from settings of the whole process, which a
library must not change. So each format's reader is called directly.
"""

import io
import re
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import pillow_heif
import simplejpeg
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

NAMES = "JPEG, PNG, WebP, HEIC, AVIF, TIFF or BMP"
MAX_PIXELS = 260_000_000  # phones reach 200 MP
SIGNATURE_BYTES = 32
RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"})

_LIMIT_LOCK = threading.Lock()


def _open_jpeg(file: BinaryIO) -> Image.Image:
    """Pillow refuses a phone's 200-MP JPEG at its header, so its limit is lifted for just that long. Ours follows."""
    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImagePlugin.JpegImageFile(file)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


_READERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\xff\xd8\xff": _open_jpeg,  # an MPO's first picture too
    rb"\x89PNG": PngImagePlugin.PngImageFile,
    rb"RIFF....WEBP": WebPImagePlugin.WebPImageFile,
    rb"....ftyp(avi[fs]|m[is]f1.{4,16}avif)": AvifImagePlugin.AvifImageFile,
    rb"....ftyp(he[iv][cxms]|m[is]f1)": pillow_heif.HeifImageFile,
    rb"II[*+]\0|MM\0[*+]": TiffImagePlugin.TiffImageFile,
    rb"BM....\0\0\0\0": BmpImagePlugin.BmpImageFile,
}
_END_OF_JPEG = b"\xff\xd9"
# libjpeg's warnings that mean pixels are missing. It fills them with grey, and Pillow says nothing.
_LOST_DATA = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST|progression sequence", re.IGNORECASE)
_LAST_SCAN = re.compile(rb"\xff\xda\x00\x08\x01(.).[\x01-\x3f]\x3f[\x00\x10]", re.DOTALL)


def reader_for(start: bytes) -> Callable[[BinaryIO], Any] | None:
    """By a file's first bytes, whatever its name."""
    return next((reader for signature, reader in _READERS.items() if re.match(signature, start, re.DOTALL)), None)


def open_photo(file: BinaryIO) -> Image.Image:
    """Reads the header alone. Raises ValueError for a file that holds no one photo."""
    if (reader := reader_for(file.read(SIGNATURE_BYTES))) is None:
        raise ValueError(f"not a {NAMES} photo, or damaged")
    file.seek(0)
    photo = reader(file)
    if photo.width * photo.height > MAX_PIXELS:
        raise ValueError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    if photo.format == "TIFF":
        # Most RAW formats are TIFF inside, and their first picture is only a preview.
        if {ExifTags.Base.DNGVersion, ExifTags.Base.SubIFDs} & photo.tag_v2.keys() or photo.mode == "F":
            raise ValueError("a RAW or floating-point picture has no one rendering; export it as JPEG")
        if photo.n_frames > 1:
            raise ValueError(f"a TIFF of {photo.n_frames} pictures; save each as a file of its own")
    return photo


def orientation_of(photo: Image.Image) -> int:
    """EXIF's number for it. Editors leave other tags in any state, so those are not read."""
    with suppress(SyntaxError, struct.error, ValueError, TypeError):
        return int(photo.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def decode_jpeg(header: Image.Image, content: bytes, reduction: int) -> Image.Image:
    """At 1/`reduction` of its size, which libjpeg does at little cost for 2, 4 and 8."""
    if header.info.get("progressive") and len(set(_LAST_SCAN.findall(content))) < len(header.getbands()):
        raise ValueError("damaged: it ends before its last scan")
    content += _END_OF_JPEG  # some cameras leave it out, though every row is there
    width, height = (-(-side // reduction) for side in header.size)
    space = {"L": "GRAY", "CMYK": "CMYK"}.get(header.mode, "RGB")
    try:
        pixels = simplejpeg.decode_jpeg(content, space, min_width=width, min_height=height, strict=True)
        if header.mode == "RGB" and pixels.shape[:2] == (height, width):
            return Image.fromarray(pixels)
    except ValueError as complaint:
        if _LOST_DATA.search(str(complaint)):
            raise ValueError(f"damaged: part of the picture is missing ({complaint})") from None
    photo = _open_jpeg(io.BytesIO(content))  # grey, CMYK, or a flaw that costs no pixel
    photo.draft(None, (max(1, header.width // reduction), max(1, header.height // reduction)))
    return photo
