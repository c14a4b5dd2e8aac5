"""Perceptual hashes, which stay alike when a photo is re-saved, resized, re-compressed, flipped or turned.

A fingerprint is the signs of the 16×16 lowest frequencies (DCT) of the photo's fine detail, in grey. That detail is
clipped first, or every small dark spot in the middle of plain skin would get the same signs. benchmarks/copies.py
measures both kinds of error.
"""

import hashlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from .photos import Pixels

SIDE = 48
FREQUENCIES = 16
MAX_DISTANCE = 48  # of 256 bits. Unrelated photos differ in about 128
_EDGE = 4  # is left out, since different lesions share a dermatoscope's frame
_KEYS, _KEY_BITS = 24, 20
_MAX_COMPARED = 16  # of those with one key. More are copies of each other, and a few stand for all
_LEAST_DETAIL = 0.03  # in levels of 255


def fingerprint(pixels: Pixels) -> bytes:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2))[_EDGE:-_EDGE, _EDGE:-_EDGE]
    if (usual := np.sort(np.abs(detail), axis=None)[detail.size // 2]) < _LEAST_DETAIL:
        return hashlib.sha256(pixels.tobytes()).digest()  # a blank frame or a drawing has no texture to be known by
    limit = 2 * usual + 0.3
    return np.packbits(cv2.dct(detail.clip(-limit, limit))[:FREQUENCIES, :FREQUENCIES] > 0).tobytes()


def are_copies(a: bytes, b: bytes) -> bool:
    return min(int(_distances(_words(view), _words(_bits([b])))[0]) for view in _views(_bits([a]))) <= MAX_DISTANCE


def copy_numbers(fingerprints: Sequence[bytes], new: int) -> NDArray[np.intp]:
    """A number for each fingerprint, which its copies share. Copies are sought of the first `new` ones.

    Comparing every pair would take quadratic time. So only fingerprints that agree in one of several keys, each made
    of a few low frequencies, are compared (locality-sensitive hashing).
    """
    bits = _bits(fingerprints)
    words, numbers, views = _words(bits), np.arange(len(bits)), list(_views(bits[:new]))
    view_words = list(map(_words, views))
    for columns in _key_columns():
        keys = _keys(bits, columns)
        order, counts = np.argsort(keys), np.bincount(keys, minlength=2**_KEY_BITS)
        starts = counts.cumsum() - counts
        for view, asking in zip(views, view_words, strict=True):
            sizes = counts[asked := _keys(view, columns)].clip(max=_MAX_COMPARED)
            first = np.arange(new).repeat(sizes)
            second = order[np.arange(len(first)) + (starts[asked] - sizes.cumsum() + sizes).repeat(sizes)]
            first, second = (side[numbers[first] != numbers[second]] for side in (first, second))
            if (near := _distances(asking[first], words[second]) <= MAX_DISTANCE).any():
                numbers = _joined(numbers, first[near], second[near])
    return numbers


def _joined(numbers: NDArray, first: NDArray, second: NDArray) -> NDArray:
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first)), (numbers[first], numbers[second])), shape=(len(numbers),) * 2)
    return csgraph.connected_components(links, directed=False)[1][numbers]


def _bits(fingerprints: Sequence[bytes]) -> NDArray:
    return np.unpackbits(np.frombuffer(b"".join(fingerprints), np.uint8)).reshape(-1, FREQUENCIES, FREQUENCIES)


def _views(bits: NDArray) -> Iterator[NDArray]:
    """The eight flips and quarter turns. A flip changes the sign of the odd frequencies along its axis."""
    odd = np.arange(FREQUENCIES, dtype=np.uint8) % 2
    for turned in (bits, bits.transpose(0, 2, 1)):
        yield from (turned ^ (down * odd[:, None] ^ across * odd) for down in (0, 1) for across in (0, 1))


def _words(bits: NDArray) -> NDArray:
    return np.packbits(bits.reshape(len(bits), -1), axis=1).view(np.uint64)


def _distances(a: NDArray, b: NDArray) -> NDArray:
    return np.bitwise_count(a ^ b).sum(axis=1)


def _key_columns() -> list[tuple[NDArray, ...]]:
    """The detail has little of the lowest frequencies, and the highest are the first that compression changes."""
    down, across = np.nonzero(np.ones((FREQUENCIES, FREQUENCIES)))
    steady = np.flatnonzero((np.hypot(down, across) > 3) & (np.hypot(down, across) < 14))
    random = np.random.default_rng(0)
    return [
        (down[some], across[some]) for some in (random.choice(steady, _KEY_BITS, replace=False) for _ in range(_KEYS))
    ]


def _keys(bits: NDArray, columns: tuple[NDArray, ...]) -> NDArray:
    return (bits[:, columns[0], columns[1]].astype(np.float32) @ 2 ** np.arange(_KEY_BITS, dtype=np.float32)).astype(
        np.intp
    )
