"""Which of the old camera's photos shows the same spot as each of the new one's, and how the two frames lie.

The model's features shortlist the candidates, and SIFT keypoints under one affine map confirm them. File names count
only where the pictures bear them out, since two phones may both begin at IMG_0001.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.utils.threads import in_threads

SHORTLIST = 5
MIN_KEYPOINTS = 10  # that agree on one map. Unrelated photos reach about 5
TRUSTED_NAMES = 0.7  # the share of namesakes that must look alike
SURE_SIMILARITY, SURE_MARGIN = 0.7, 0.2  # of features alone, for skin that has too few keypoints


class Match(NamedTuple):
    new: int
    old: int
    warp: NDArray | None  # 2×3, from the old frame to the new. None where the keypoints gave none


def match(
    new: Pixels, old: Pixels, features: tuple[NDArray, NDArray], names: tuple[Sequence[str], Sequence[str]]
) -> list[Match]:
    """`features` and `names` are the new photos' and then the old ones'. Each photo is in one match at most."""
    units = [
        centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)
        for v in features
        for centred in [v - v.mean(axis=0)]
    ]
    similarity = units[0] @ units[1].T
    ranked = np.argsort(-similarity, axis=1)
    namesakes = _namesakes(*names)
    keypoints = [list(in_threads(_keypoints, photos)) for photos in (new, old)]

    candidates = sorted({*namesakes, *((n, int(o)) for n, row in enumerate(ranked) for o in row[:SHORTLIST])})
    fits = in_threads(lambda pair: _register(keypoints[1][pair[1]], keypoints[0][pair[0]]), candidates)
    confirmed = {pair: fit for pair, fit in zip(candidates, fits, strict=True) if fit[0] >= MIN_KEYPOINTS}
    # Of several shots of one spot, the namesake is the one that was meant.
    proposals = sorted(confirmed, key=lambda pair: (pair not in namesakes, -confirmed[pair][0]))
    alike = [(n, o) for n, o in sorted(namesakes) if (n, o) in confirmed or o in ranked[n, : max(2, len(old) // 5)]]
    if len(alike) >= TRUSTED_NAMES * len(namesakes):
        proposals += alike
    for n, row in enumerate(ranked if len(old) > 1 else ()):
        best, second = similarity[n, row[:2]]
        if best >= max(SURE_SIMILARITY, second + SURE_MARGIN, similarity[:, row[0]].max()):
            proposals.append((n, int(row[0])))

    matches: dict[int, Match] = {}
    taken = set()
    for n, o in proposals:
        if n not in matches and o not in taken:
            matches[n] = Match(n, o, confirmed[n, o][1] if (n, o) in confirmed else None)
            taken.add(o)
    return sorted(matches.values(), key=lambda found: found.new)


def _namesakes(new: Sequence[str], old: Sequence[str]) -> set[tuple[int, int]]:
    places = defaultdict(list)
    for index, name in enumerate(old):
        places[name].append(index)
    return {(index, places[name][0]) for index, name in enumerate(new) if len(places[name]) == 1}


def _keypoints(photo: Pixels) -> tuple[NDArray, NDArray | None]:
    """Skin has little contrast, so that is stretched first."""
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), len(grey) / 16)
    stretched = (128 + 40 * detail / (detail.std() + 1e-3)).clip(0, 255).astype(np.uint8)
    points, descriptors = cv2.SIFT.create(300, contrastThreshold=0.005).detectAndCompute(stretched, None)
    return np.array([point.pt for point in points], np.float32), descriptors


def _register(old: tuple[NDArray, NDArray | None], new: tuple[NDArray, NDArray | None]) -> tuple[int, NDArray | None]:
    """How many keypoints agree on one affine map, and that map."""
    if old[1] is None or new[1] is None or min(len(old[0]), len(new[0])) < MIN_KEYPOINTS:
        return 0, None
    nearest = cv2.BFMatcher().knnMatch(old[1], new[1], k=2)
    partners = {first.trainIdx: first.queryIdx for first, second in nearest if first.distance < 0.85 * second.distance}
    if len(partners) < MIN_KEYPOINTS:
        return 0, None
    warp, agree = cv2.estimateAffine2D(old[0][list(partners.values())], new[0][list(partners)], ransacReprojThreshold=3)
    if warp is None or not all(0.4 < scale < 2.5 for scale in np.linalg.svdvals(warp[:, :2])):
        return 0, None
    return int(agree.sum()), warp
