"""Random views of a photo: framing, flips and turns, pen marks, colour, and the faults of cameras."""

import os
from collections.abc import Iterable

import cv2
import numpy as np

from ..recipe import Augmentation
from .degradations import degrade
from .photos import Pixels

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it calls the network
import albumentations as A

__all__ = ["A", "augment"]

_INKS = np.array([(45, 40, 110), (90, 40, 120), (25, 25, 35), (30, 70, 150)])  # sRGB
_FAULTS = {"noise": 10, "sharpening": 2, "motion_blur": 6, "defocus": 2.5, "overexposure": 0.6, "illumination": 0.35}


def augment(photos: Iterable[Pixels], settings: Augmentation, size: int, seed: int) -> Pixels:
    """One view of each photo. The same seed gives the same views, on any thread."""
    colour, ratio = settings.colour, (3 / 4, 4 / 3) if settings.stretch else (1, 1)
    zoom = A.Affine((0.85, 1.7), rotate=(-45, 45), keep_ratio=True, border_mode=cv2.BORDER_REFLECT, p=settings.zoom)
    pipeline = A.Compose(
        [
            *(step for step in (zoom, PenMarks(p=settings.ink)) if step.p),
            A.RandomResizedCrop((size, size), scale=(settings.crop, 1), ratio=ratio, interpolation=cv2.INTER_LINEAR),
            A.D4(),
            A.ColorJitter(colour, colour, colour, hue=colour / 10, p=0.8 if colour else 0),
            ColourCast(settings.cast, p=0.8 if settings.cast else 0),
            A.GaussianBlur(sigma_limit=(0.3, 1.5), p=settings.blur),
            *([CameraFault(p=settings.spoil)] if settings.spoil else []),
        ],
        seed=seed,
    )
    return np.stack([pipeline(image=photo)["image"] for photo in photos])


class ColourCast(A.ImageOnlyTransform):
    """A gain for each channel, as when a camera misjudges the white balance."""

    def __init__(self, strength: float, p: float) -> None:
        super().__init__(p=p)
        self.strength = strength

    def get_params(self) -> dict:
        return {"gains": 1 + self.random_generator.uniform(-self.strength, self.strength, 3)}

    def apply(self, img: Pixels, gains: np.ndarray, **params: object) -> np.ndarray:
        return cv2.transform(img, np.diag(gains))


class PenMarks(A.ImageOnlyTransform):
    """Arcs round the middle of the frame, as drawn before a biopsy. They must say nothing about the diagnosis."""

    def apply(self, img: Pixels, **params: object) -> np.ndarray:
        random, side = self.random_generator, len(img)
        cover = np.zeros(img.shape[:2], np.float32)
        for start in random.uniform(0, 360, random.integers(1, 4)):
            centre, radii = (side * random.uniform(*span, 2) for span in ((0.45, 0.55), (0.15, 0.45)))
            end, width = start + 5 * 72 ** random.random(), int(random.integers(1, 3 + side // 50))
            cv2.ellipse(cover, centre.astype(int).tolist(), radii.astype(int).tolist(), 0, start, end, (1,), width)
        cover = random.uniform(0.4, 1) * cv2.GaussianBlur(cover, (0, 0), random.uniform(0.6, 1.5))
        return cv2.blendLinear(img, np.full_like(img, random.choice(_INKS)), 1 - cover, cover)


class CameraFault(A.ImageOnlyTransform):
    def apply(self, img: Pixels, **params: object) -> np.ndarray:
        random = self.random_generator
        kind = random.choice(list(_FAULTS))
        return degrade(img, kind, _FAULTS[kind] * random.uniform(0.2, 1), random)
