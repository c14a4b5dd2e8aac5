"""A camera fitted to two sets of photos. It imitates closer than a profile can, but needs both sets at hand.

A profile's mean and deviation cannot tell a clipped channel from a flat one, and its one statistic of sharpness
cannot tell a heavy blur from a lighter one with less noise.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from cofida_mobile.imaging.degradations import DEGRADATIONS, motion_blur, noise, to_pixels
from cofida_mobile.imaging.photos import Pixels

from ..appearance import Optics

PHOTOS = 256  # of each set, for the colours
_FOR_OPTICS = 32
_LEVELS = np.arange(256)
_BLURS = np.array([0.4, 0.6, 0.8, 1.1, 1.4, 1.8, 2.3, 2.9, 3.6])  # sigma, in pixels at a side of 192
_SHARPENINGS = (0.3, 0.7, 1.2, 2, 3, 4.5)
_NOISES = np.array([0, 0.4, 0.8, 1.5, 2.5, 4, 6, 9, 13])
_PER_SIGMA = {"gaussian_blur": 1, "defocus": 2, "motion_blur": 4.9}  # the amounts that spread a point as widely


@dataclass(frozen=True)
class CameraModel:
    """Optics, saturation, a tone curve for each channel, and noise."""

    kind: str = "gaussian_blur"
    amount: float = 0
    degrees: float | None = None
    saturation: float = 1
    curves: NDArray | None = None  # 256×1×3
    noise: float = 0

    def __call__(self, photo: Pixels, random: np.random.Generator) -> Pixels:
        image = photo.astype(np.float32)
        if self.kind == "motion_blur":
            image = motion_blur(image, self.amount, random, self.degrees)
        elif self.amount:
            image = DEGRADATIONS[self.kind](image, self.amount, random)
        pixels = to_pixels(cv2.transform(image, self.saturation * np.eye(3) + (1 - self.saturation) / 3))
        if self.curves is None:
            return pixels
        toned = cv2.LUT(pixels, self.curves)
        return to_pixels(noise(toned, self.noise, random) if self.noise else toned)

    def of_all(self, photos: Pixels, seed: int = 0, chance: float = 1) -> Pixels:
        random = np.random.default_rng(seed)
        return np.stack([self(photo, random) if random.random() < chance else photo for photo in photos])

    @classmethod
    def fitted(cls, source: Pixels, target: Pixels, hint: Optics) -> Self:
        """Colour and optics each disturb the other's measure, so they are fitted in turns."""
        moving = hint.kind == "motion_blur"
        camera_model = cls(degrees=hint.motion_degrees)._coloured(source, target)
        for _ in range(2):
            camera_model = camera_model._focused(source, target, moving)._coloured(source, target)
        return camera_model

    def _coloured(self, source: Pixels, target: Pixels) -> Self:
        blurred = replace(self, saturation=1, curves=None).of_all(source)[:, ::4, ::4]
        wanted, saturation = target[:, ::4, ::4], self.saturation
        for _ in range(3):
            colour = CameraModel(saturation=saturation)
            colour = replace(colour, curves=_matching_curves(colour.of_all(blurred), wanted))
            saturation = float(np.clip(saturation * _chroma(wanted) / _chroma(colour.of_all(blurred)), 0.1, 4))
        return replace(self, saturation=colour.saturation, curves=colour.curves)

    def _focused(self, source: Pixels, target: Pixels, moving: bool) -> Self:
        scale, wanted = source.shape[1] / 192, np.log(_band_energies(target)).mean(axis=0)
        kinds = ["motion_blur"] if moving else ["gaussian_blur", "defocus"]
        options = [("gaussian_blur", 0.0), *(("sharpening", amount) for amount in _SHARPENINGS)]
        options += [(kind, scale * _PER_SIGMA[kind] * sigma) for kind in kinds for sigma in _BLURS]
        white = _band_energies(noise(np.zeros(source[:1].shape, np.float32), 1, np.random.default_rng(0)))
        # These few photos have more or less detail than the source as a whole.
        few = source[:_FOR_OPTICS]
        unusual = np.log(_band_energies(few)).mean(axis=0) - np.log(_band_energies(source)).mean(axis=0)
        misfits = {}
        for kind, amount in options:
            clean = _band_energies(replace(self, kind=kind, amount=amount, noise=0).of_all(few)) / np.exp(unusual)
            for level in _NOISES:
                misfit = np.log(clean + level**2 * white).mean(axis=0) - wanted
                # An offset in all bands alike is contrast, which is mostly the patients'.
                misfits[kind, amount, level] = misfit.var() + 0.2 * misfit.mean() ** 2
        kind, amount, level = min(misfits, key=misfits.__getitem__)
        return replace(self, kind=kind, amount=amount, noise=level)


def _matching_curves(source: Pixels, target: Pixels) -> NDArray:
    """Gives each channel the target's quantiles. The rare tails are not trusted, and run on at the mean slope."""
    shares, curves = np.linspace(0.01, 0.99, 15), []
    for x, y in zip(*(np.quantile(p.reshape(-1, 3), shares, axis=0).T for p in (source, target)), strict=True):
        inside = _LEVELS.clip(x[0], x[-1])
        curves.append(np.interp(inside, x, y) + (_LEVELS - inside) * (y[-1] - y[0] + 1) / (x[-1] - x[0] + 1))
    return np.stack(curves, axis=1)[:, None].clip(0, 255).astype(np.float32)


def _chroma(photos: Pixels) -> float:
    """How much the hue varies within a photo, which a tone curve does not set."""
    differences = np.diff(photos.astype(np.float32), axis=3)
    return float(np.exp(np.log(differences.var(axis=(1, 2)).sum(axis=1) + 0.5).mean() / 2))


def _band_energies(photos: NDArray) -> NDArray:
    """Photos × 5: the variance of the grey image in each octave, finest first."""
    rows = []
    for photo in photos:
        octaves = [cv2.cvtColor(photo.astype(np.float32), cv2.COLOR_RGB2GRAY)]
        for _ in range(4):
            octaves.append(cv2.pyrDown(octaves[-1]))
        rows.append([cv2.Laplacian(grey, cv2.CV_32F).var() for grey in octaves])
    return np.array(rows) + 1e-3
