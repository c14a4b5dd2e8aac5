"""A profile as one HTML page. It shows photos only when the user names a source."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.imaging.statistics import MEASURES
from cofida_mobile.reporting.pages import BLUE, GREY, data_url, render_page

from .profile import Profile

TITLES = (
    "dark to light (L*)", "green to red (a*)", "blue to yellow (b*)", "contrast in L*", "contrast in a*",
    "contrast in b*", "fine detail (logarithm)", "edges (logarithm)",
)  # fmt: skip


def render(profile: Profile, values: NDArray, examples: Sequence[tuple[Pixels, Pixels]], next_command: str) -> str:
    return render_page(
        Path(__file__).with_name("report.html"),
        profile=profile,
        next_command=next_command,
        panels=[
            Panel.of(title, column, profile.reference.mean[name], profile.reference.std[name] + 1e-6)
            for title, name, column in zip(TITLES, MEASURES, values.T, strict=False)
        ],
        colours=(GREY, BLUE),
        examples=[(_jpeg(before), _jpeg(after)) for before, after in examples],
    )


@dataclass(frozen=True)
class Panel:
    """One measure, in a box of 100 × 50 whose y runs down. Importing matplotlib takes as long as 100 photos do."""

    title: str
    low: float
    high: float
    bell: str  # the model's photos, as a polygon's points
    bars: list[tuple[float, float, float]]  # this camera's: left, top and width

    @classmethod
    def of(cls, title: str, values: NDArray, mean: float, std: float) -> Self:
        heights, edges = np.histogram(values, bins=14, density=True)
        x = np.linspace(mean - 3 * std, mean + 3 * std, 40)
        bell = np.exp(-(((x - mean) / std) ** 2) / 2) / (std * np.sqrt(2 * np.pi))
        low, high, tallest = min(x[0], edges[0]), max(x[-1], edges[-1]), max(bell.max(), heights.max())
        x, edges = (100 * (places - low) / (high - low) for places in (x, edges))
        bell, tops = (50 * (1 - density / tallest) for density in (bell, heights))
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip([x[0], *x, x[-1]], [50, *bell, 50], strict=True))
        return cls(title, low, high, points, np.column_stack([edges[:-1], tops, np.diff(edges)]).round(2).tolist())


def _jpeg(pixels: Pixels) -> str:
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=90)
    return data_url("image/jpeg", content.getvalue())
