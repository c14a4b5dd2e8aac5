"""Matplotlib figures for the pages."""

import io
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from .pages import data_url


def canvas(width: float, height: float, *grid: int, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(*grid, **options)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def embedded(figure: Figure) -> str:
    for text in figure.findobj(Text):  # labels are the user's text, dollar signs and all
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return data_url("image/svg+xml", image.getvalue())
