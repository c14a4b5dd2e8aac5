"""Photos decoded once and kept on disk, so that memory does not grow with their number."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError, refuse
from ..imaging.fingerprints import SIDE, fingerprint
from ..imaging.photos import Pixels, read_photo, read_photo_at
from ..utils.files import private_cache
from ..utils.progress import track
from ..utils.threads import CORES, in_threads
from .samples import Sample

MAX_BYTES = 20 * 2**30


class PixelFile:
    """It has no name and only its owner can read it; the system frees it when the process ends, even by a kill."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes, folder = tuple(sizes), private_cache()
        self._starts = np.cumsum([0, *(3 * size**2 for size in sizes)]).tolist()
        self._room = min(MAX_BYTES, shutil.disk_usage(folder).free // 2) // self._starts[-1]
        self._count, self._lock = 0, threading.Lock()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, renditions: Sequence[Pixels]) -> Slot:
        if self._count < self._room:
            self._file.writelines(pixels.tobytes() for pixels in renditions)
        self._count += 1
        return Slot(self, self._count - 1)

    def get(self, slot: int, size: int) -> Pixels | None:
        """None for a photo that did not fit."""
        if slot >= self._room:
            return None
        pixels = np.empty((size, size, 3), np.uint8)
        with self._lock:
            self._file.seek(slot * self._starts[-1] + self._starts[self.sizes.index(size)])
            self._file.readinto(pixels.data)
        return pixels


class Slot(NamedTuple):
    file: PixelFile
    slot: int


def each_photo[T](
    read: Callable[[Sample], T],
    samples: Sequence[Sample],
    what: str,
    threads: int = CORES,
    on_error: Callable[[Sample, str], object] | None = None,
) -> Iterator[T]:
    """What `read` makes of each sample. After a bad photo it yields no more, and ends by naming every bad one.

    With `on_error`, that is told of each bad photo instead, and the others go on.
    """

    def attempt(sample: Sample) -> T | InputError:
        try:
            return read(sample)
        except InputError as error:
            return error

    problems = []
    results = track(in_threads(attempt, samples, min(threads, CORES)), what, len(samples))
    for result, sample in zip(results, samples, strict=True):
        if isinstance(result, InputError):
            on_error(sample, str(result)) if on_error else problems.append(str(result))
        elif not problems:
            yield result
    refuse("photos that cannot be read", problems)


def pixels_of(sample: Sample, size: int) -> Pixels:
    if not _holds(sample, [size]) or not sample.stored:
        return read_photo(sample.path, size, sample.box)
    file, slot = sample.stored
    pixels = file.get(slot, size)
    return read_photo_at(sample.path, file.sizes, sample.box)[file.sizes.index(size)] if pixels is None else pixels


def decoded(samples: Sequence[Sample], size: int, what: str = "Reading photos") -> Iterator[Pixels]:
    return each_photo(lambda sample: pixels_of(sample, size), samples, what)


def with_pixels(samples: Sequence[Sample], sizes: Sequence[int], keep: bool = True) -> list[Sample]:
    """Each with its fingerprint and, with `keep`, its pixels. This is also the check that each can be read."""

    def read(sample: Sample) -> tuple[list[Pixels], bytes]:
        renditions = read_photo_at(sample.path, sizes, sample.box)
        # Two boxes in one photo show one patient, so the fingerprint is the whole frame's.
        return renditions, sample.fingerprint or fingerprint(
            read_photo(sample.path, 2 * SIDE) if sample.box else renditions[0]
        )

    result, file = list(samples), PixelFile(sizes) if keep else None
    fresh = [index for index, sample in enumerate(samples) if not _holds(sample, sizes)]
    photos = each_photo(read, [samples[index] for index in fresh], "Reading photos")
    for (renditions, found), index in zip(photos, fresh, strict=True):
        result[index] = replace(samples[index], fingerprint=found, stored=file.add(renditions) if file else None)
    return result


def _holds(sample: Sample, sizes: Sequence[int]) -> bool:
    return sample.stored is not None and all(size in sample.stored.file.sizes for size in sizes)


class PhotoCache:
    """Photos by their index, decoded up front. Those that do not fit on the disk are decoded again on each use."""

    def __init__(self, samples: Sequence[Sample], sizes: Sequence[int]) -> None:
        self.samples, self.sizes = with_pixels(samples, sizes), sizes

    def get(self, index: int, rendition: int = 0) -> Pixels:
        """Sample `index` at `sizes[rendition]`."""
        return pixels_of(self.samples[index], self.sizes[rendition])

    def each(self, indices: Iterable[int]) -> Iterator[Pixels]:
        return map(self.get, indices)
