"""Evaluations as one HTML page."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..reporting.pages import render_page
from . import plots
from .comparison import COLUMNS, Comparison
from .metrics import TITLES

if TYPE_CHECKING:
    from .analyses import Analyses


def render(comparison: Comparison, analyses: Analyses | None = None) -> str:
    template = Path(__file__).with_name("report.html")
    return render_page(template, comparison=comparison, analyses=analyses, plots=plots, titles=TITLES, columns=COLUMNS)
