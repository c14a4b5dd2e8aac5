"""Simulated cameras, fixed before any method was tried on them. They share no code with `tune`.

Each is a real camera's colour rendering (Afifi and Brown, ICCV 2019) with other optics, noise or tone mapping, applied
at the file's resolution. Methods were chosen on DEVELOPMENT, and results are given for CAMERAS.
"""

import json
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from common import data_folder


@dataclass(frozen=True)
class Camera:
    rendering: str
    blur: float = 0  # sigma, in pixels of the file
    sharpening: float = 0  # of an unsharp mask with a sigma of 1.5
    noise: float = 0  # deviation, of 255
    tone_mapping: float = 0  # how far the local brightness is pulled to the middle

    def shoot(self, pixels: np.ndarray, seed: int) -> np.ndarray:
        image, random = pixels.astype(np.float32) / 255, np.random.default_rng(seed)
        if self.blur:
            image = cv2.GaussianBlur(image, (0, 0), self.blur)
        r, g, b = cv2.split(image)
        image = np.dstack([r, g, b, r * r, g * g, b * b, r * g, r * b, g * b]) @ _renderings()[self.rendering]
        image = image.clip(0, 1)
        if self.tone_mapping:
            around = cv2.resize(cv2.GaussianBlur(cv2.resize(image.mean(axis=2), (48, 36)), (0, 0), 3), r.shape[::-1])
            image = image * ((0.55 / (around + 0.02)) ** self.tone_mapping)[..., None]
        if self.noise:
            image = image + self.noise / 255 * random.standard_normal(image.shape, np.float32)
        if self.sharpening:
            image = image + self.sharpening * (image - cv2.GaussianBlur(image, (0, 0), 1.5))
        return np.rint(255 * image.clip(0, 1)).astype(np.uint8)


CAMERAS = {
    "very blue, sharpened": Camera("tungsten_camera", sharpening=1.5),
    "blue, noisy": Camera("fluorescent_adobe", noise=8),
    "warm, soft": Camera("shade_camera", blur=1.6),
    "warm, tone-mapped": Camera("cloudy_camera", sharpening=1, tone_mapping=0.5),
    "very blue, soft, noisy": Camera("tungsten_adobe", blur=1.2, noise=4),
}
DEVELOPMENT = {
    "blue, soft": Camera("fluorescent_camera", blur=1.5, noise=2),
    "warm, sharpened": Camera("shade_adobe", sharpening=2, noise=4),
    "very blue, tone-mapped": Camera("tungsten_adobe", sharpening=0.7, tone_mapping=0.4),
}


def second_shot(pixels: np.ndarray, seed: int) -> np.ndarray:
    """The same spot again: turned by up to 15°, 12% nearer or further, moved by 4%, and lit 10% more or less."""
    random, (height, width) = np.random.default_rng(seed), pixels.shape[:2]
    move = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-15, 15), random.uniform(0.88, 1.12))
    move[:, 2] += random.uniform(-0.04, 0.04, 2) * (width, height)
    moved = cv2.warpAffine(pixels, move, (width, height), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    light = random.uniform(0.9, 1.1) + random.uniform(-0.05, 0.05) * np.linspace(-1, 1, width)[:, None]
    return np.rint((moved * light ** (1 / 2.2)).clip(0, 255)).astype(np.uint8)


@cache
def _renderings() -> dict[str, np.ndarray]:
    known = json.loads(data_folder("colour_renderings.json").read_text())
    return {name: np.array(matrix, np.float32) for name, matrix in known.items()}
