"""Colour and sharpness of one photo, measured at the model's input size."""

import cv2
import numpy as np
from numpy.typing import NDArray

from .photos import Pixels

MEASURES = (
    "l_mean", "a_mean", "b_mean", "l_std", "a_std", "b_std",
    "log_laplacian_variance", "log_gradient_energy", "gradient_axial", "gradient_diagonal",
)  # fmt: skip


def to_lab(pixels: Pixels) -> NDArray[np.float32]:
    """CIELAB under D65, with L in 0–100."""
    return cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab).astype(np.float32, copy=False)


def measure(pixels: Pixels) -> NDArray[np.float64]:
    """One value for each of MEASURES.

    Sharpness is on 0–255 grey, and logged because it spans orders of magnitude. The last two are the
    anisotropy of the gradients, each in ±1: horizontal less vertical, and one diagonal less the other.
    """
    mean, std = cv2.meanStdDev(to_lab(pixels))
    grey = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2GRAY)
    dx, dy = (cv2.Sobel(grey, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, yy, xy = np.mean(dx * dx), np.mean(dy * dy), np.mean(dx * dy)
    flat = 1e-3  # keeps a blank photo finite
    energy = xx + yy + flat
    laplacian = np.var(cv2.Laplacian(grey, cv2.CV_32F)) + flat
    return np.array(
        [*mean.ravel(), *std.ravel(), np.log(laplacian), np.log(energy), (xx - yy) / energy, 2 * xy / energy]
    )
