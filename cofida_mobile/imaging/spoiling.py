"""Photos that no model can assess, made from good ones in several ways each, to teach the retake check."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from .degradations import defocus, gaussian_blur, motion_blur, noise, to_pixels
from .photos import Pixels

Random = np.random.Generator
Spoiler = Callable[[NDArray, Random], NDArray]  # on fp32 in 0–255


def spoil(photo: Pixels, reason: str, random: Random) -> Pixels:
    return _as_shot(SPOILERS[reason](photo.astype(np.float32), random), random)


def vary(photo: Pixels, random: Random) -> Pixels:
    """Still a usable photo: darker skin or less light, another camera, a little soft, and framed otherwise."""
    side = len(photo)
    image = _window(photo.astype(np.float32), random.uniform(0.55, 1), 0.5 + random.uniform(-0.2, 0.2, 2))
    image = 255 * (image / 255) ** random.uniform(0.75, 1.6)
    image *= max(random.uniform(0.5, 1.15), min(1, 45 / (image.mean() + 1))) * random.uniform(0.88, 1.12, 3)
    if random.random() < 0.5:
        image = gaussian_blur(image, side / 192 * random.uniform(0.3, 1.3), random)
    return _as_shot(image, random)


def no_lesion(image: NDArray, random: Random) -> NDArray:
    return [_skin, _skin, _dead_leaves, _recoloured, _landscape][random.integers(5)](image, random)


def too_far(image: NDArray, random: Random) -> NDArray:
    """The photo at a fraction of its size, amid more skin, or on a limb in a room."""
    side, small = len(image), max(3, round(len(image) * random.uniform(0.08, 0.25)))
    shrunk = cv2.resize(image, (small, small), interpolation=cv2.INTER_AREA)
    top, left = ((side - small) * random.uniform(0.25, 0.75, 2)).astype(int)
    margins = (top, side - small - top, left, side - small - left)
    border = [cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE, cv2.BORDER_WRAP][random.choice(3, p=(0.2, 0.7, 0.1))]
    placed = cv2.copyMakeBorder(shrunk, *margins, border)
    if random.random() < 0.25:
        return placed
    patch = _feathered(
        np.pad(np.ones((small, small), np.float32), (margins[:2], margins[2:])), small / 12 * random.random()
    )
    skin = _skin(image, random) if random.random() < 0.6 else np.median(image, axis=(0, 1)) * _shading(side, random)
    scene = _blend(skin, placed, patch)
    if random.random() < 0.5:
        return scene
    y, x = (np.mgrid[:side, :side] - np.array([top, left])[:, None, None] - small / 2) / side
    angle = random.uniform(0, np.pi)
    limb = np.abs(x * np.cos(angle) + y * np.sin(angle)) < random.uniform(0.12, 0.3)
    return _blend(_dead_leaves(image, random), scene, _feathered(limb.astype(np.float32), 1))


def blurred(image: NDArray, random: Random) -> NDArray:
    """Grain is added afterwards, since it makes a blurred photo measure as sharp."""
    sigma = len(image) / 192 * 3 * 3 ** random.random()
    blur, per_sigma = [(gaussian_blur, 1), (defocus, 2), (motion_blur, 6)][random.integers(3)]
    return _grainy(blur(image, sigma * per_sigma, random), random.uniform(0, 16) * (random.random() < 0.7), random)


def glare(image: NDArray, random: Random) -> NDArray:
    """A reflection over the middle, or the whole frame burnt out."""
    side = len(image)
    if random.random() < 0.2:
        return image * random.uniform(270, 400) / (np.median(image) + 1)
    y, x = np.mgrid[:side, :side] / side - random.uniform(0.4, 0.6, 2)[:, None, None]
    angle, radii = random.uniform(0, np.pi), random.uniform(0.13, 0.4) * random.uniform(0.75, 1.3, 2)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    distance = np.hypot(along / radii[0], across / radii[1]) + random.uniform(0, 0.2) * _clouds(side, random)
    cover = (random.uniform(0.9, 1.4) * np.exp(-(np.abs(distance) ** (2 * 8 ** random.random())))).clip(0, 1)
    light = 255 * random.uniform(0.94, 1, 3)
    return image + cover[..., None] * (light if random.random() < 0.3 else light - image)


def too_dark(image: NDArray, random: Random) -> NDArray:
    """Far darker than the darkest skin in usable light."""
    return _grainy(image * random.uniform(3, 24) / (image.mean() + 1), random.uniform(0, 5), random)


SPOILERS: dict[str, Spoiler] = {spoiler.__name__: spoiler for spoiler in (no_lesion, too_far, blurred, glare, too_dark)}


def _skin(image: NDArray, random: Random) -> NDArray:
    """The plainest of a few patches at the edge, enlarged or mirrored to fill the frame."""
    side, share = len(image), random.uniform(0.15, 0.35)
    places = np.column_stack([random.integers(2, size=6), random.random(6)])
    patches = [_window(image, share, random.permutation(place)) for place in places]
    patch = min(
        patches, key=lambda patch: cv2.resize(patch, (8, 8), interpolation=cv2.INTER_AREA).std(axis=(0, 1)).sum()
    )
    if random.random() < 0.5:
        return patch
    small = max(2, round(side * random.uniform(share, 0.6)))
    patch = cv2.resize(patch, (small, small), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(patch, 0, side - small, 0, side - small, cv2.BORDER_REFLECT) * _shading(side, random)


def _dead_leaves(image: NDArray, random: Random) -> NDArray:
    """Shapes of all sizes that hide each other, which have the statistics of everyday scenes (Lee et al. 2001)."""
    side = len(image)
    palette = random.uniform(0, 255, (6, 1)) + random.normal(0, random.uniform(5, 70), (6, 3))
    scene = np.empty_like(image, np.float32, order="C")
    scene[:] = palette[0]
    for radius in np.sort(side / 2 * 0.02 ** random.random(int(5 * 60 ** random.random())))[::-1]:
        colour, centre = (random.choice(palette) * random.uniform(0.6, 1.3)).tolist(), random.uniform(0, side, 2)
        sides, angle = radius * random.uniform(0.1, 3, 2), float(random.choice([0, random.uniform(0, 90)]))
        box = cv2.boxPoints((tuple(centre), tuple(sides), angle))
        if random.random() < 0.3:
            cv2.circle(scene, centre.astype(int).tolist(), int(radius), colour, -1)
        else:
            cv2.fillConvexPoly(scene, box.astype(np.int32), colour)
    textured = scene * _shading(side, random) + random.uniform(0, 25) * _clouds(side, random)[..., None]
    return gaussian_blur(textured.astype(np.float32), random.uniform(0.3, 1), random)


def _landscape(image: NDArray, random: Random) -> NDArray:
    """Fractal textures in any colours, above and below a ragged line: sky, water, leaves, a wall."""
    side = len(image)

    def texture() -> NDArray:
        colour = random.uniform(20, 230) + random.normal(0, 35, 3)
        return colour + sum(
            _clouds(side, random)[..., None] * (random.uniform(0, 40) + random.normal(0, 6, 3)) for _ in range(2)
        )

    height = np.linspace(0, 1, side)[:, None] + random.uniform(0, 0.3) * _clouds(side, random)
    return _blend(texture(), texture(), (height > random.random()).astype(np.float32))


def _recoloured(image: NDArray, random: Random) -> NDArray:
    """Real texture, harsher and in colours that skin never has."""
    side = len(image)
    tiles = cv2.resize(
        np.tile(image, (n := int(random.integers(1, 5)), n, 1)), (side, side), interpolation=cv2.INTER_AREA
    )
    harsh = (tiles - tiles.mean(axis=(0, 1))) * random.choice([-1, 1]) * random.uniform(1.5, 5)
    colour = random.uniform(50, 190) + np.array([-random.uniform(10, 50), *random.uniform(-10, 40, 2)])
    return harsh[..., random.permutation(3)] + colour


def _window(image: NDArray, share: float, place: NDArray) -> NDArray:
    side, size = len(image), max(2, round(share * len(image)))
    top, left = ((side - size) * np.clip(place, 0, 1)).astype(int)
    return cv2.resize(image[top : top + size, left : left + size], (side, side))


def _clouds(side: int, random: Random) -> NDArray:
    """Fractal noise with a deviation of about 1."""
    roughness = random.uniform(0.4, 1.1)
    octaves = (
        roughness**n * random.standard_normal((3 * 2**n,) * 2, np.float32) for n in range(int(np.log2(side)) - 1)
    )
    field = np.sum([cv2.resize(octave.astype(np.float32), (side, side)) for octave in octaves], axis=0)
    return field / np.std(field)


def _shading(side: int, random: Random) -> NDArray:
    coarse = 1 + random.uniform(0, 0.1) * random.standard_normal((3, 3), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]


def _feathered(cover: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(cover, (0, 0), max(0.3, sigma))


def _blend(below: NDArray, above: NDArray, cover: NDArray) -> NDArray:
    return below + cover[..., None] * (above - below)


def _grainy(image: NDArray, deviation: float, random: Random) -> NDArray:
    """In colour or grey, and fine or coarse."""
    side = len(image)
    cells = round(side / random.choice([1, 1, 1.5, 2]))
    grain = noise(np.zeros((cells, cells, random.choice([1, 3])), np.float32), deviation, random)
    return image + cv2.resize(grain, (side, side)).reshape(side, side, -1)


def _as_shot(image: NDArray, random: Random) -> Pixels:
    """Good and spoilt photos alike get a sensor's noise and a turn, so that neither is a sign of anything."""
    image = _grainy(image, 5 * random.random() ** 2, random)
    return np.ascontiguousarray(np.rot90(to_pixels(image), int(random.integers(4)) * (random.random() < 0.5)))
