"""An Albumentations pipeline that makes source photos look like a camera's. It needs no PyTorch model.

transform = camera_transform(Profile.load("phone.json"))
image = transform(image=image)["image"]
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cofida_mobile.imaging.augment import A
from cofida_mobile.imaging.degradations import DEGRADATIONS, motion_blur, to_pixels
from cofida_mobile.imaging.domains import DomainStatistics
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.imaging.statistics import to_lab

from .appearance import Appearance, Optics
from .profile import Profile


def camera_transform(
    profile: Profile, source: DomainStatistics | None = None, p: float = 0.5, seed: int | None = None
) -> A.Compose:
    """For each image, one meta-domain's colour and optics, and flips and quarter turns, each with chance `p`.

    `source` describes the images that will go in. By default they are taken to look like the domain
    that the profile was compared with. Nothing here changes a lesion's shape.
    """
    looks = [imitation(source or profile.reference, look, profile.size, p) for look in profile.meta_domains]
    flips = [A.HorizontalFlip(p=p), A.VerticalFlip(p=p), A.RandomRotate90(p=p)]
    return A.Compose([*flips, A.OneOf(looks, p=1)], seed=seed)


def imitation(source: DomainStatistics, target: Appearance, size: int, p: float = 1) -> A.Sequential:
    """Colour, then optics. With p = 1, source photos come to measure like the target."""
    steps = [LabTransfer(Appearance.of(source), target, p), OpticsTransfer(Optics.between(source, target), size, p)]
    return A.Sequential(steps, p=1)


def apply_to_all(transform: Any, photos: Sequence[Pixels] | Pixels, seed: int) -> Pixels:
    pipeline = A.Compose([transform], seed=seed)
    return np.stack([pipeline(image=photo)["image"] for photo in photos])


def transfer_colour(pixels: Pixels, source: Appearance, target: Appearance) -> NDArray:
    """sRGB in 0–255, as fp32. One map serves all photos, as a camera's does, so skin tones stay apart."""
    gain = target.contrast_over(source)
    affine = np.column_stack([np.diag(gain), np.subtract(target.lab_mean, gain * source.lab_mean)])
    return 255 * cv2.cvtColor(cv2.transform(to_lab(pixels), affine), cv2.COLOR_Lab2RGB)


class LabTransfer(A.ImageOnlyTransform):
    """Gives 8-bit RGB images of the source the target's LAB mean and deviation."""

    def __init__(self, source: Appearance, target: Appearance, p: float = 0.5) -> None:
        super().__init__(p=p)
        self.source, self.target = source, target

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        if img.dtype != np.uint8:
            raise TypeError(f"the camera transform takes 8-bit RGB images, not {img.dtype}; normalise after it")
        return to_pixels(transfer_colour(img, self.source, self.target))


class OpticsTransfer(A.ImageOnlyTransform):
    """One of the degradations that the profile cannot tell apart, scaled to the image's size."""

    def __init__(self, optics: Optics, size: int, p: float = 0.5) -> None:
        super().__init__(p=p)
        self.optics, self.size = optics, size

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        optics, random = self.optics, self.random_generator
        image, scale = img.astype(np.float32), np.sqrt(img.shape[0] * img.shape[1]) / self.size
        if optics.kind == "none":
            return img
        if optics.kind == "motion_blur":
            return to_pixels(motion_blur(image, scale * optics.motion_blur, random, optics.motion_degrees))
        if optics.kind in ("sharpening", "noise"):
            kind, scale = str(optics.kind), 1
        else:
            kind = random.choice(["gaussian_blur", "defocus"])
        return to_pixels(DEGRADATIONS[kind](image, scale * getattr(optics, kind), random))
