"""Does contrastive pre-training make a student more robust to corruptions that no training saw?

python benchmarks/pretraining.py FOLDER   # the runs go there, and resume

Short runs on MILK10k's clinical photos, which differ only in their start. It also pre-trains the starter, for
`real_phones.py table`.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from common import clinical, listed, pixels_of, print_table, with_interval

from cofida_mobile import api
from cofida_mobile.evaluation.metrics import auroc

SIZE, PHOTOS = 96, 1500
COLUMNS = ("label", "group", "split")
SHORT = f"""
image_size = {SIZE}
[teacher]
backbone = "mobilenetv4_conv_small.e2400_r224_in1k"
epochs = 2
[student]
epochs = 1
teacher_turns = 1
[int8]
epochs = 0
[pretrain]
epochs = 1
"""
RIM = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, SIZE)] * 2))[..., None] / 2**0.5
CORRUPTIONS = {
    "JPEG at quality 3": lambda p: cv2.imdecode(cv2.imencode(".jpg", p, [cv2.IMWRITE_JPEG_QUALITY, 3])[1], 1),
    "pixelation": lambda p: p[4::8, 4::8].repeat(8, axis=0).repeat(8, axis=1),
    "vignetting": lambda p: (p * (1 - RIM) ** 2).astype(np.uint8),
    "colour fringes": lambda p: np.dstack([np.roll(p[..., channel], 6 * channel - 6, axis=1) for channel in range(3)]),
    "four levels": lambda p: p // 64 * 64 + 32,
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    train, validation, test = clinical("train", "val", "test")
    data = listed([*train[:PHOTOS], *validation], folder / "photos.csv", *COLUMNS)
    (recipe := folder / "short.toml").write_text(SHORT)
    (rebuilding := folder / "rebuilding.toml").write_text(SHORT + "reconstruction_weight = 1.0\n")
    if not (folder / "starter/backbone.safetensors").exists():
        api.pretrain(
            listed(train[:480], folder / "few.csv", *COLUMNS), folder / "starter", recipe=recipe, model="starter"
        )
    clean, scores = pixels_of([s.path for s in test], SIZE), {}
    for name, settings in (("plain", None), ("pre-trained", recipe), ("with reconstruction", rebuilding)):
        start = settings and folder / f"{name} start"
        if start and not (start / "backbone.safetensors").exists():
            api.pretrain(data, start, recipe=settings)
        if not (folder / name / "student.safetensors").exists():
            api.train(data, folder / name, recipe=recipe, start=start)
        model = api.load_model(folder / name)
        views = [clean, *(np.stack([corrupt(photo) for photo in clean]) for corrupt in CORRUPTIONS.values())]
        scores[name] = [model.probabilities(view)[:, 1] for view in views]
    melanoma, lesions = np.array([s.label == "melanoma" for s in test]), [s.group for s in test]

    def area(name: str, views: slice, weights: np.ndarray) -> float:
        return np.mean([auroc(melanoma, found, weights) for found in scores[name][views]])

    def row(name: str) -> list[str]:
        figures = (with_interval(lambda w, v=views: area(name, v, w), lesions) for views in (slice(1), slice(1, None)))
        gain = with_interval(
            lambda w: area(name, slice(1, None), w) - area("plain", slice(1, None), w), lesions, "+.3f"
        )
        return [name, *figures, gain]

    print_table(["start", "AUROC, clean", "corrupted", "corrupted, above plain"], map(row, scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
