"""The figures of docs/starter.md: what is flagged, and what gets a retake.

python benchmarks/triage.py val|test [MODEL]   # choose on `val`, which leaves PAD-UFES-20 out

The damage here is made with Pillow, and shares no code with the damage that the retake check learns from.
"""

import sys
from collections.abc import Callable

import numpy as np
from common import data_folder, print_table, with_interval
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from cofida_mobile import api
from cofida_mobile.data import Dataset, read_data
from cofida_mobile.data.splits import lesion_numbers
from cofida_mobile.description import RETAKE_REASONS
from cofida_mobile.evaluation.evaluate import Chosen
from cofida_mobile.evaluation.metrics import auroc, share_of
from cofida_mobile.inference.batches import map_batches
from cofida_mobile.inference.classifier import Classifier, classify

Random = np.random.Generator
DAMAGED = 200
CARCINOMAS = ("bcc", "scc")
OTHER_BENIGN = ("benign_keratosis", "dermatofibroma", "inflammatory", "other_benign", "vascular")
KINDS = {
    "melanomas": ("melanoma",),
    "carcinomas": CARCINOMAS,
    "actinic keratoses": ("actinic_keratosis",),
    "moles": ("nevus",),
    "other benign": OTHER_BENIGN,
}


def skin_alone(photo: Image.Image, random: Random) -> Image.Image:
    left, top = (0.78 * side * random.integers(2) for side in photo.size)
    return photo.crop((left, top, left + 0.22 * photo.width, top + 0.22 * photo.height)).resize(photo.size)


def glare(photo: Image.Image, random: Random) -> Image.Image:
    mask, reach = Image.new("L", photo.size), random.uniform(0.18, 0.35)
    ImageDraw.Draw(mask).ellipse([side * (0.5 + sign * reach) for sign in (-1, 1) for side in photo.size], 245)
    white = Image.new("RGB", photo.size, "white")
    return Image.composite(white, photo, mask.filter(ImageFilter.GaussianBlur(random.uniform(5, 25))))


def blur_with_grain(photo: Image.Image, random: Random) -> Image.Image:
    soft = np.asarray(photo.filter(ImageFilter.BoxBlur(random.uniform(10, 22))))
    return Image.fromarray((soft + random.normal(0, random.uniform(6, 20), soft.shape)).clip(0, 255).astype(np.uint8))


def far_away(photo: Image.Image, random: Random) -> Image.Image:
    scene, small = skin_alone(photo, random), photo.reduce(int(random.integers(5, 9)))
    mask = Image.radial_gradient("L").point(lambda level: 3 * (180 - level)).resize(small.size)
    scene.paste(small, ((scene.width - small.width) // 2, (scene.height - small.height) // 2), mask)
    return scene


def too_dark(photo: Image.Image, random: Random) -> Image.Image:
    return ImageEnhance.Brightness(photo).enhance(random.uniform(0.04, 0.12))


def shown(hits: np.ndarray, groups: np.ndarray) -> str:
    if not len(hits):
        return ""
    share = share_of(hits, groups)
    return "{:.0%} ({:.0f}–{:.0f}) of {}".format(share.value, *np.multiply(100, share.interval), share.n)


def column(model: Classifier, data: Dataset) -> dict[str, str]:
    outputs, task = classify(model, data.samples), model.description.task
    labels, groups = np.array([sample.label for sample in data.samples]), lesion_numbers(data)
    tones = np.array([sample.skin_tone or "" for sample in data.samples])
    flagged, retake = model.description.flags(outputs.probabilities), outputs.retakes > 0
    melanoma, score = outputs.probabilities[:, task.classes.index("melanoma")], task.scores(outputs.probabilities)

    def area(positive: tuple[str, ...], scores: np.ndarray, rows: np.ndarray) -> str:
        sick = np.isin(labels[rows], positive)
        return with_interval(lambda weights: auroc(sick, scores[rows], weights), groups[rows]).replace(" to ", "–")

    def share(hits: np.ndarray, rows: np.ndarray) -> str:
        return shown(hits[rows], groups[rows])

    everything, cancers = np.ones(len(labels), bool), ("melanoma", "other_malignant", *CARCINOMAS)
    found = {f"{name} flagged": share(flagged, np.isin(labels, kinds)) for name, kinds in KINDS.items()}
    found["melanoma AUROC"] = area(("melanoma",), melanoma, everything)
    found["melanoma against moles"] = area(("melanoma",), melanoma, np.isin(labels, ("melanoma", "nevus")))
    found["cancer AUROC"] = area(cancers, score, labels != "actinic_keratosis")
    found["retakes"] = share(retake, everything)
    dark = np.isin(tones, ("0", "1", "2")) & (data.name == "milk10k")  # other sets count from the lightest
    found["tones 0–2: retakes"] = share(retake, dark)
    found["tones 0–2: cancers flagged"] = share(flagged, dark & np.isin(labels, cancers))
    found["tones 0–2: moles flagged"] = share(flagged, dark & (labels == "nevus"))
    return found


def retakes(model: Classifier, name: str, photos: list[Image.Image]) -> list[str]:
    size = model.description.preprocessing.size
    pixels = (np.asarray(photo.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)) for photo in photos)
    found = map_batches(model.outputs, pixels).retakes
    return [name, shown(found > 0, np.arange(len(found))), RETAKE_REASONS[np.bincount(found, minlength=2)[1:].argmax()]]


def main(split: str, path: str | None = None) -> None:
    model, sets = api.load_model(path), {}
    for name in ("milk10k", "ham10000"):
        data = read_data(data_folder(name))
        data = Chosen.of([model], data.having(sample for sample in data.samples if sample.split == split), split).data
        for domain in data.domains:
            sets[f"{name}, {domain}"] = data.having(sample for sample in data.samples if sample.domain == domain)
    if split == "test":
        sets["pad_ufes_20"] = read_data(data_folder("pad_ufes_20"))
    columns = [column(model, data) for data in sets.values()]
    print_table(["", *sets], ([name, *(each[name] for each in columns)] for name in columns[0]))

    good = [Image.open(sample.path) for sample in sets["milk10k, clinical"].samples[:DAMAGED]]

    def damaged(damage: Callable[[Image.Image, Random], Image.Image]) -> list[str]:
        random = np.random.default_rng(0)
        return retakes(model, damage.__name__.replace("_", " "), [damage(photo, random) for photo in good])

    everyday = retakes(model, "everyday photos", list(map(Image.open, sorted(data_folder("not_lesions").iterdir()))))
    damages = (skin_alone, glare, blur_with_grain, far_away, too_dark)
    print_table(["photos", "get a retake", "commonest reason"], [everyday, *map(damaged, damages)])


if __name__ == "__main__":
    main(*sys.argv[1:])
