"""Both errors of recognising a photo by what it shows, on MILK10k and HAM10000.

python benchmarks/copies.py
"""

import io
from collections import Counter
from collections.abc import Callable

import numpy as np
from common import data_folder, print_table
from PIL import Image

from cofida_mobile.data import read_data
from cofida_mobile.data.cache import with_pixels
from cofida_mobile.imaging import fingerprints
from cofida_mobile.imaging.fingerprints import copy_numbers, fingerprint

SIZE, TRIED = 192, 400


def saved(photo: Image.Image, kind: str = "JPEG", quality: int = 90) -> Image.Image:
    photo.save(content := io.BytesIO(), kind, quality=quality)
    return Image.open(content)


def scaled(photo: Image.Image, factor: float) -> Image.Image:
    return photo.resize((round(factor * photo.width), round(factor * photo.height)), Image.Resampling.BICUBIC)


COPIES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG, quality 75": lambda photo: saved(photo, quality=75),
    "JPEG, quality 30": lambda photo: saved(photo, quality=30),
    "WebP, quality 60": lambda photo: saved(photo, "WEBP", 60),
    "half the size, quality 75": lambda photo: saved(scaled(photo, 0.5), quality=75),
    "96×96, quality 60": lambda photo: saved(photo.resize((96, 96)), quality=60),
    "turned, and 1.5 times the size": lambda photo: saved(scaled(photo.rotate(90, expand=True), 1.5)),
}


def main() -> None:
    data = read_data([data_folder("milk10k"), data_folder("ham10000")])
    samples = with_pixels(data.samples, [SIZE], keep=False)
    known = [sample.fingerprint for sample in samples]

    def row(name: str) -> list[str]:
        chosen = np.random.default_rng(0).choice(len(samples), TRIED, replace=False)
        copies = (COPIES[name](Image.open(samples[index].path)).resize((SIZE, SIZE), 2) for index in chosen)
        numbers = copy_numbers([*(fingerprint(np.asarray(copy)) for copy in copies), *known], TRIED)
        return [name, f"{np.sum(numbers[:TRIED] == numbers[TRIED + chosen])} of {TRIED}"]

    print_table(["copy", "recognised"], map(row, COPIES))

    # Every pair, in all eight orientations, and not only those that the search would compare.
    bits, groups = fingerprints._bits(known), np.unique([sample.group for sample in samples], return_inverse=True)[1]
    signs, near = 2 * bits.reshape(len(bits), -1).astype(np.float32) - 1, {}
    for view in fingerprints._views(bits):
        turned = 2 * view.reshape(len(bits), -1).astype(np.float32) - 1
        for start in range(0, len(bits), 512):
            distances = (256 - turned[start : start + 512] @ signs[start:].T) / 2
            for a, b in zip(*np.nonzero(distances <= 1.25 * fingerprints.MAX_DISTANCE), strict=True):
                if a < b:
                    near[start + a, start + b] = min(near.get((start + a, start + b), 256), int(distances[a, b]))
    apart = sorted(
        (d, samples[a].path.stem, samples[b].path.stem) for (a, b), d in near.items() if groups[a] != groups[b]
    )
    taken = Counter(groups[a] == groups[b] for (a, b), d in near.items() if d <= fingerprints.MAX_DISTANCE)
    print(
        f"\nOf all pairs of {len(samples)} photos, taken for copies: {taken[True]} within a lesion, {taken[False]} not."
    )
    print("The nearest pairs of two lesions, in bits:", *apart, sep="\n")


if __name__ == "__main__":
    main()
