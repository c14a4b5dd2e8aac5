"""The plots of the evaluation report, each as an image's address."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..reporting.pages import AMBER, BLUE, GREY, RED
from ..reporting.plots import canvas, embedded
from .curves import Curves
from .metrics import Metrics
from .robustness import Degraded

if TYPE_CHECKING:
    from .analyses import Analyses

_DOTS = {"s": 7, "linewidths": 0, "rasterized": True}


def overview(curves: Curves, metrics: Metrics, classes: tuple[str, ...]) -> str:
    figure, (roc, reliability, confusion) = canvas(11, 3.6 if len(classes) < 6 else 4.4, 1, 3)
    for axes in (roc, reliability):
        axes.plot([0, 1], [0, 1], ":", color=GREY)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="recall")
    if metrics.recall is not None and metrics.specificity is not None:
        roc.plot(*zip(*curves.roc, strict=True), color=BLUE)
        roc.plot(1 - metrics.specificity, metrics.recall, "o", color=RED, label="the threshold")
        roc.legend(frameon=False, loc="lower right")
    else:
        roc.text(0.5, 0.7, "needs both classes", ha="center")

    reliability.set(title="Reliability, with photos in each bin", xlabel="probability", ylabel="share positive")
    reliability.plot(*list(zip(*curves.reliability, strict=True))[:2], "o-", color=BLUE)
    for said, seen, count in curves.reliability:
        reliability.annotate(str(count), (said, seen), (0, 6), textcoords="offset points", ha="center", fontsize=8)

    counts = np.array(curves.confusion)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    confusion.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), photos in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        confusion.text(column, row, photos, ha="center", va="center", color=colour, fontsize=min(10, 70 / len(counts)))
    confusion.set(title="Confusion", xlabel="predicted", ylabel="truth")
    size = min(10, 80 / len(classes))
    confusion.set_xticks(range(len(classes)), classes, rotation=90 if len(classes) > 2 else 0, fontsize=size)
    confusion.set_yticks(range(len(classes)), classes, fontsize=size)
    return embedded(figure)


def robustness(kinds: dict[str, list[Degraded]]) -> str:
    figure, panels = canvas(11, 3, 1, len(kinds), sharey=True)
    for axes, (kind, curve) in zip(panels, kinds.items(), strict=True):
        amounts = [point.amount for point in curve]
        for name, colour in (("auroc", BLUE), ("recall", AMBER), ("specificity", GREY)):
            if getattr(curve[0].metrics, name) is not None:
                values = [getattr(point.metrics, name) for point in curve]
                axes.plot(amounts, values, ".-", color=colour, label=name)
                bounds = (point.metrics.intervals.get(name, (v, v)) for point, v in zip(curve, values, strict=True))
                low, high = zip(*bounds, strict=True)
                axes.fill_between(amounts, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.set(xlabel=kind.replace("_", " "), ylim=(0, 1.02))
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=3)
    return embedded(figure)


def edit_sizes(found: Analyses) -> str:
    rows = math.ceil(len(found.concepts) / 4)
    figure, panels = canvas(11, 2.6 * rows, rows, 4, sharey=True, squeeze=False)
    for axes, (name, scores) in zip(panels.flat, found.concepts.items(), strict=False):
        axes.scatter(scores, found.edit_size, c=_colours(found), **_DOTS)
        axes.set(xlabel=_short(name), title=_correlation(scores, found.edit_size))
    for axes in panels.flat[len(found.concepts) :]:
        axes.set_axis_off()
    figure.supylabel("length of the edit", fontsize="medium")
    return embedded(figure)


def features(found: Analyses) -> str:
    figure, panels = canvas(11, 4, 1, 2)
    for axes, title, points in zip(panels, ("before: v", "after: u"), (found.before, found.after), strict=True):
        axes.scatter(*points.T, c=_colours(found), **_DOTS)
        axes.set(title=title, xticks=[], yticks=[])
    return embedded(figure)


def interventions(found: Analyses) -> str:
    figure, axes = canvas(11, 3.6)
    for name, scores in found.interventions.items():
        axes.plot(found.levels, scores, ".-", label=_short(name))
    axes.set(xlabel="the score that every photo is given", ylabel="the teacher's mean probability")
    figure.legend(frameon=False, loc="outside right center")
    return embedded(figure)


def agreement(found: Analyses) -> str:
    figure, axes = canvas(6, 4.4)
    teacher, student = (np.log((p + 1e-6) / (1 + 1e-6 - p)) for p in (found.teacher_scores, found.student_scores))
    axes.scatter(teacher, student, c=_colours(found), **_DOTS)
    axes.axline((0, 0), slope=1, linestyle=":", color=GREY)
    axes.set(xlabel="the teacher's log-odds", ylabel="the student's", title=_correlation(teacher, student))
    return embedded(figure)


def _colours(found: Analyses) -> NDArray:
    return np.where(found.positive, RED, GREY)


def _correlation(a: NDArray, b: NDArray) -> str:
    return f"r = {np.corrcoef(a, b)[0, 1]:.2f}" if np.ptp(a) and np.ptp(b) else "no variation"


def _short(name: str) -> str:
    return name.replace("_", " ")[:28]
