"""How a camera differs from another, in words and units that need no training in imaging."""

import math

from cofida_mobile.imaging.domains import AMOUNTS, DomainStatistics

from .appearance import Appearance, Optics

# For each measure: the words for less and for more, and the least that is worth saying, in CIELAB units.
_COLOURS = {"l_mean": ("darker", "lighter", 3), "a_mean": ("greener", "redder", 2), "b_mean": ("bluer", "yellower", 2)}
_LEAST_CONTRAST, _LEAST_SHARPNESS = 0.15, 0.3  # as logarithms
_OPTICS = {
    "gaussian_blur": "softer by {} px",
    "defocus": "out of focus by {} px",
    "motion_blur": "shaken by {} px",
    "sharpening": "sharpened by {} (an unsharp mask's amount)",
    "noise": "noisier by {} levels of 255",
}


def differences(reference: DomainStatistics, camera: DomainStatistics, paired: bool) -> list[str]:
    """The largest first, in units of the spread between photos. Without pairs, what chance explains is left out."""
    known, seen = Appearance.of(reference), Appearance.of(camera)
    found = {}
    for name, (less, more, least) in _COLOURS.items():
        if abs(change := camera.mean[name] - reference.mean[name]) >= least:
            found[name] = f"{more if change > 0 else less} by {abs(change):.0f} CIELAB units"
    if abs(math.log(contrast := seen.contrast_over(known)[0])) >= _LEAST_CONTRAST:
        found["l_std"] = f"{abs(contrast - 1):.0%} {'higher' if contrast > 1 else 'lower'} in contrast"
    optics = Optics.between(reference, seen)
    if optics.kind != "none" and abs(seen.log_laplacian_variance - known.log_laplacian_variance) >= _LEAST_SHARPNESS:
        found["log_laplacian_variance"] = _OPTICS[optics.kind].format(amount(optics.kind, getattr(optics, optics.kind)))

    def size(name: str) -> float:
        return abs(camera.mean[name] - reference.mean[name]) / (reference.std[name] + 1e-3)

    chance = 0 if paired else 2.5 * math.sqrt(1 / camera.photos + 1 / reference.photos)
    return [found[name] for name in sorted(found, key=size, reverse=True) if size(name) > chance]


def amount(kind: str, value: float) -> str:
    """An amount is read from a table, and that table's end is no measurement."""
    return f"over {value:g}" if value >= AMOUNTS[kind][-1] else f"{value:.1f}"


def listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
