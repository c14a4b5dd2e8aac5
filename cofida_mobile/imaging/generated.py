"""Lesion-like images, drawn from a few numbers. They exercise a model's arithmetic; they are not patients."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from ..description import Scores
from ..utils.threads import in_threads
from .photos import Pixels

TRAITS = 20  # each is usually in 0–1
ROUND = 128
MIN_ROUNDS, MAX_ROUNDS = 4, 16
_SURE = 0.002  # probabilities nearer than this to 0 or 1 count as one
BINS = 8  # of probability, on each side of the threshold


def draw_lesion(traits: NDArray, seed: int, size: int) -> Pixels:
    (tone, flush, warmth, shading, radius, oval, ragged, soft, dark, red, yellow, mottle, blue, hairs, grain,
     blur, scaly, across, down, patchy) = traits.tolist()  # fmt: skip
    random = np.random.default_rng(seed)

    def noise(cells: int) -> NDArray:
        coarse = random.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)

    def paint(colour: tuple[float, float, float], cover: NDArray) -> None:
        lab[:] += cover.clip(0, 1) * (np.array(colour, np.float32)[:, None, None] - lab)

    y, x = (axis.astype(np.float32) for axis in np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j])
    lightness = 45 + 35 * tone
    lab = np.stack([np.full((size, size), value, np.float32) for value in (lightness, 5 + 15 * flush, 5 + 20 * warmth)])
    lab[0] += 5 * shading * noise(3)
    lab[1] += 2.5 * patchy * noise(9)

    stretch = 0.7 + 0.6 * min(abs(oval), 1)
    distance = np.hypot((x - 0.4 * across + 0.2) * stretch, (y - 0.4 * down + 0.2) / stretch)
    distance = distance / (0.12 + 0.55 * abs(radius)) + abs(ragged) * (0.25 * noise(7) + 0.08 * noise(22))
    inside = ((1 - distance) / (0.05 + 0.5 * abs(soft)) + 0.5).clip(0, 1)
    paint((lightness * (0.95 - 0.7 * dark), 4 + 26 * red, 2 + 26 * yellow), inside)
    paint((15, 5, 3), inside * mottle * (0.6 * noise(8) + 0.3 * noise(24) + 0.2))
    paint((45, 1, -9), inside * blue * (noise(6) - 0.6))
    paint((82, 5, 10), inside * scaly * (0.6 * noise(30) - 0.5))

    for _ in range(int(40 * (hairs - 0.6))):
        start, heading, bend = (
            random.uniform(0, size, 2),
            random.normal(0, size / 3, 2),
            random.normal(0, size / 8, 2),
        )
        along = np.linspace(0, 1, 12)[:, None]
        cv2.polylines(lab[0], [(start + along * heading + along**2 * bend).astype(np.int32)], False, 0.6 * lightness)
    lab[0] += (0.4 + 1.6 * abs(grain)) * (noise(size // 4) + noise(size // 2))
    lab[0] = lab[0].clip(0, 100)
    rgb = cv2.GaussianBlur(cv2.cvtColor(cv2.merge(list(lab)), cv2.COLOR_Lab2RGB), (0, 0), 0.4 + 0.6 * abs(blur))
    return np.rint(255 * rgb.clip(0, 1)).astype(np.uint8)


def random_lesions(count: int, size: int, seed: int = 0) -> Pixels:
    random = np.random.default_rng(seed)
    return _draw_all(random.random((count, TRAITS)), random.integers(2**32, size=count), size)


def spanning_lesions(
    score: Callable[[Pixels], Scores], threshold: float, below: int, above: int, size: int, seed: int
) -> Pixels:
    """Images on each side of the threshold, spread over the probabilities that the model can give.

    Each round breeds from the images whose probability is rarest so far, which works outwards to both ends.
    A side that stays short is made up from the other. Only the reference has a say in the choice.
    """
    random = np.random.default_rng(seed)
    edges = np.concatenate([np.linspace(0, threshold, BINS + 1)[1:], np.linspace(threshold, 1, BINS + 1)[1:-1]])
    traits, seeds, scores = np.empty((0, TRAITS)), np.empty(0, int), np.empty(0)
    new = random.random((ROUND, TRAITS))
    for done in range(1, MAX_ROUNDS + 1):
        new_seeds = random.integers(2**32, size=ROUND)
        scores = np.append(scores, score(_draw_all(new, new_seeds, size)))
        traits, seeds = np.vstack([traits, new]), np.append(seeds, new_seeds)
        flagged = scores >= threshold
        short_above, short_below = flagged.sum() < above, (~flagged).sum() < below
        if done >= MIN_ROUNDS and not (short_above or short_below):
            break
        if short_above or short_below:  # breed from those nearest to the side that is short, or on it
            parents = random.choice(np.argsort(-scores if short_above else scores)[: ROUND // 8], ROUND)
        else:
            bins = np.searchsorted(edges, scores, side="right")
            rarity = 1 / np.bincount(bins)[bins]
            parents = random.choice(len(scores), ROUND, p=rarity / rarity.sum())
        reach = 0.1 * max(0, done - 2)  # a model that never saw skin may need stranger colours
        new = (traits[parents] + random.normal(0, 0.15 + reach / 4, (ROUND, TRAITS))).clip(-reach, 1 + reach)

    total = below + above
    above = int(np.clip(above, total - (~flagged).sum(), flagged.sum()))
    chosen = _spread(scores, ~flagged, total - above) + _spread(scores, flagged, above)
    return _draw_all(traits[chosen], seeds[chosen], size)


def _spread(scores: Scores, among: NDArray[np.bool_], count: int) -> list[int]:
    """The nearest unused image to each of `count` evenly spaced log-odds.

    Even steps in probability would crowd the images against a low threshold, far more than real photos are.
    """
    scores = np.log(scores.clip(_SURE, None) / (1 - scores).clip(_SURE, None))
    free = np.flatnonzero(among).tolist()
    goals = np.linspace(scores[free].min(), scores[free].max(), count) if count else ()
    return [free.pop(int(np.abs(scores[free] - goal).argmin())) for goal in goals]


def _draw_all(traits: NDArray, seeds: NDArray, size: int) -> Pixels:
    return np.stack(list(in_threads(lambda pair: draw_lesion(*pair, size), zip(traits, seeds, strict=True))))
