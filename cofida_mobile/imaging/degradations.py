"""Ways in which a camera spoils a photo. Each takes an amount, of which 0 changes nothing."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from .photos import Pixels

Degradation = Callable[[NDArray, float, np.random.Generator], NDArray]  # on fp32 in 0–255
_OVERSAMPLE = 9  # lets a kernel grow smoothly, by fractions of a pixel


def gaussian_blur(image: NDArray, sigma: float, random: np.random.Generator) -> NDArray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def motion_blur(image: NDArray, length: float, random: np.random.Generator, degrees: float | None = None) -> NDArray:
    """Along a line, at `degrees` clockwise from the horizontal, or else in a random direction."""
    angle = np.radians(random.uniform(0, 180) if degrees is None else degrees)
    along = np.linspace(-length / 2, length / 2, _OVERSAMPLE * int(length + 2))
    return _smeared(image, along * np.cos(angle), along * np.sin(angle))


def defocus(image: NDArray, radius: float, random: np.random.Generator) -> NDArray:
    x, y = np.meshgrid(*[np.linspace(-radius, radius, 2 * _OVERSAMPLE + 1)] * 2)
    inside = np.hypot(x, y) <= radius
    return _smeared(image, x[inside], y[inside])


def sharpening(image: NDArray, amount: float, random: np.random.Generator) -> NDArray:
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1), -amount, 0)


def noise(image: NDArray, deviation: float, random: np.random.Generator) -> NDArray:
    return image + deviation * random.standard_normal(image.shape, np.float32)


def illumination(image: NDArray, shift: float, random: np.random.Generator) -> NDArray:
    """Dimmer light, warmer or colder at random."""
    warmth = random.choice([-1, 1]) * shift / 2
    return cv2.transform(image, (1 - shift) * np.diag([1 + warmth, 1, 1 - warmth]))


def overexposure(image: NDArray, stops: float, random: np.random.Generator) -> NDArray:
    return image * 2 ** (stops / 2.2)


def distance(image: NDArray, further: float, random: np.random.Generator) -> NDArray:
    """From 1 + `further` times as far. The skin beyond the frame is unknown, so the photo's rim is drawn outwards."""
    side = len(image)
    small = cv2.resize(image, [round(side / (1 + further))] * 2, interpolation=cv2.INTER_AREA)
    before = (side - len(small)) // 2
    return _continued(small, before, side - len(small) - before, before, side - len(small) - before)


def framing(image: NDArray, share: float, random: np.random.Generator) -> NDArray:
    """Off centre by this share of the side, in one of four directions."""
    cut, turns = round(share * len(image)), int(random.integers(4))
    return np.ascontiguousarray(np.rot90(_continued(np.rot90(image, turns)[cut:], 0, cut, 0, 0), -turns))


def _continued(image: NDArray, top: int, bottom: int, left: int, right: int) -> NDArray:
    """Not by a mirror image, which would repeat the lesion."""
    wide = cv2.blur(cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_REPLICATE), (15, 15))
    wide[top : top + image.shape[0], left : left + image.shape[1]] = image
    return wide


DEGRADATIONS: dict[str, Degradation] = {
    degradation.__name__: degradation
    for degradation in (
        gaussian_blur,
        motion_blur,
        defocus,
        sharpening,
        noise,
        illumination,
        overexposure,
        distance,
        framing,
    )
}


def degrade(pixels: Pixels, kind: str, amount: float, random: np.random.Generator) -> Pixels:
    return to_pixels(DEGRADATIONS[kind](pixels.astype(np.float32), amount, random)) if amount else pixels


def to_pixels(image: NDArray) -> Pixels:
    return np.rint(image.clip(0, 255)).astype(np.uint8)


def _smeared(image: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """The mean of the image shifted by each (x, y), with bilinear interpolation."""
    reach = int(np.ceil(max(np.abs(x).max(), np.abs(y).max())))
    across, down = ((1 - np.abs(np.arange(-reach, reach + 1)[:, None] - shift)).clip(0) for shift in (x, y))
    kernel = down @ across.T
    return cv2.filter2D(image, -1, (kernel / kernel.sum()).astype(np.float32))
