"""Photos decoded once and kept on disk, so that memory does not grow with their number."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ..errors import InputError, refuse
from ..imaging.photos import Pixels, read_photo_at
from ..utils.files import private_cache
from ..utils.progress import track
from ..utils.threads import CORES, in_threads
from .samples import Sample

T = TypeVar("T")

MAX_BYTES = 20 * 2**30


def each_photo(read: Callable[[Sample], T], samples: Sequence[Sample], what: str, threads: int = CORES) -> Iterator[T]:
    """What `read` makes of each sample. After a bad photo it yields no more, and ends by naming every bad one."""

    def attempt(sample: Sample) -> T | InputError:
        try:
            return read(sample)
        except InputError as error:
            return error

    problems = []
    for result in track(in_threads(attempt, samples, min(threads, CORES)), what, len(samples)):
        if isinstance(result, InputError):
            problems.append(str(result))
        elif not problems:
            yield result
    refuse("photos that cannot be read", problems)


def decode_all(samples: Sequence[Sample], sizes: Sequence[int], what: str = "Reading photos") -> Iterator[list[Pixels]]:
    return each_photo(lambda sample: read_photo_at(sample.path, sizes, sample.box), samples, what)


def decoded(samples: Sequence[Sample], size: int, what: str = "Reading photos") -> Iterator[Pixels]:
    return (pixels for (pixels,) in decode_all(samples, [size], what))


class PhotoCache:
    """Reads every photo up front, which is also the check that each can be read.

    The file has no name and only its owner can read it; the system frees it when the process ends, even
    by a kill. Photos that do not fit are decoded again on each use.
    """

    def __init__(self, samples: Sequence[Sample], sizes: Sequence[int]) -> None:
        self.samples, self.sizes = samples, sizes
        self._starts = np.cumsum([0, *(3 * size**2 for size in sizes)]).tolist()
        folder = private_cache()
        self._room = min(MAX_BYTES, shutil.disk_usage(folder).free // 2) // self._starts[-1]
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for index, renditions in enumerate(decode_all(samples, sizes)):
            if index < self._room:
                self._file.writelines(pixels.tobytes() for pixels in renditions)

    def get(self, index: int, rendition: int = 0) -> Pixels:
        """Sample `index` at `sizes[rendition]`."""
        if index >= self._room:
            sample = self.samples[index]
            return read_photo_at(sample.path, self.sizes, sample.box)[rendition]
        pixels = np.empty((self.sizes[rendition], self.sizes[rendition], 3), np.uint8)
        with self._lock:
            self._file.seek(int(index) * self._starts[-1] + self._starts[rendition])
            self._file.readinto(pixels.data)
        return pixels

    def each(self, indices: Iterable[int]) -> Iterator[Pixels]:
        return map(self.get, indices)
