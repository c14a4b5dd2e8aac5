"""`report.html`: one self-contained page, with no photo and no file name of the user's."""

from pathlib import Path

from cofida_mobile.reporting.pages import AMBER, BLUE, GREY, RED, render_page
from cofida_mobile.reporting.plots import canvas, embedded

from .gate import CLEAR_MARGIN
from .results import Entry, Parity, Point


def render(parity: Parity, folder: str) -> str:
    return render_page(
        Path(__file__).with_name("report.html"),
        parity=parity,
        next_step=parity.next_step(folder),
        margin=CLEAR_MARGIN,
        changed=lambda entry, lost: _changed(entry, parity.threshold, lost),
        scatter=lambda entry: _scatter(entry, parity.threshold),
        by_layer=_by_layer,
        cost=_cost(parity.entries),
    )


def _changed(entry: Entry, threshold: float, lost: bool) -> list[Point]:
    """Flags that were lost, or flags that were gained."""
    return [
        point
        for point in entry.points
        if (point.reference >= threshold) == lost and (point.exported is None or (point.exported >= threshold) != lost)
    ]


def _scatter(entry: Entry, threshold: float) -> str:
    figure, axes = canvas(4.4, 4)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    axes.axvline(threshold, color=GREY, linestyle=":")
    axes.axhline(threshold, color=GREY, linestyle=":", label="threshold")
    series = (
        ("generated", GREY, ".", [point for point in entry.points if not point.real]),
        ("real", BLUE, ".", [point for point in entry.points if point.real]),
        ("flag gained", AMBER, "^", _changed(entry, threshold, lost=False)),
        ("flag lost", RED, "v", _changed(entry, threshold, lost=True)),
    )
    for label, colour, marker, points in series:
        if points:
            x, y = [point.reference for point in points], [point.exported or 0 for point in points]
            axes.plot(x, y, marker, color=colour, markersize=5, label=label)
    axes.set(xlabel="PyTorch's probability", ylabel="the file's probability", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(frameon=False, loc="outside upper center", ncols=3, fontsize=9)
    return embedded(figure)


def _by_layer(entry: Entry) -> str:
    figure, axes = canvas(5.6, 4)
    names = list(entry.layer_errors)
    colours = [RED if name == entry.first_diverging_layer else BLUE for name in names]
    axes.bar(range(len(names)), [100 * error for error in entry.layer_errors.values()], color=colours)
    shown = sorted({round(step * (len(names) - 1) / 7) for step in range(8)})
    axes.set_xticks(shown, [names[index] for index in shown], rotation=35, ha="right", fontsize=8)
    axes.set(ylabel="error, % of the layer's output")
    return embedded(figure)


def _cost(entries: list[Entry]) -> str:
    figure, (size, latency) = canvas(10, 0.9 + 0.4 * len(entries), 1, 2, sharey=True)
    titles = [entry.title for entry in entries]
    size.bar_label(size.barh(titles, [entry.size_bytes / 1e6 for entry in entries], color=BLUE), fmt=" %.2f")
    labels = [" not measured" if entry.latency_ms is None else f" {entry.latency_ms:.2f}" for entry in entries]
    latency.bar_label(latency.barh(titles, [entry.latency_ms or 0 for entry in entries], color=BLUE), labels)
    size.invert_yaxis()
    for axes, label in ((size, "size, MB"), (latency, "latency on this computer, ms")):
        axes.set(xlabel=label, xlim=(0, 1.15 * axes.get_xlim()[1]))
    return embedded(figure)
