"""Does contrastive pre-training make a student more robust? Two short runs that differ only in their start.

python benchmarks/pretraining.py FOLDER   # the runs go there, and resume
"""

import sys
from pathlib import Path

import numpy as np
from common import clinical, data_folder, print_table, with_interval

from cofida_mobile import api
from cofida_mobile.evaluation.metrics import auroc
from cofida_mobile.evaluation.robustness import STRENGTHS, classify_degraded
from cofida_mobile.inference.classifier import classify

SHORT = """
[teacher]
backbone = "mobilenetv4_conv_small.e2400_r224_in1k"
epochs = 2
[student]
epochs = 1
[int8]
epochs = 0
"""


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (recipe := folder / "short.toml").write_text(SHORT)
    data, (photos,) = data_folder("milk10k"), clinical("test")
    if not (folder / "pretrain/backbone.safetensors").exists():
        api.pretrain(data, folder / "pretrain", recipe=recipe)
    scores = {}
    for name, start in (("plain", None), ("pre-trained", folder / "pretrain")):
        if not (folder / name / "student.safetensors").exists():
            api.train(data, folder / name, recipe=recipe, start=start)
        model = api.load_model(folder / name)
        answers = {("clean", 0): classify(model, photos), **classify_degraded(model, photos)}
        scores[name] = {key: found.probabilities[:, 1] for key, found in answers.items()}
    melanoma, lesions = np.array([s.label == "melanoma" for s in photos]), [s.group for s in photos]

    def lost(name: str, kinds: list[str], weights: np.ndarray) -> float:
        figures = {key: auroc(melanoma, found, weights) for key, found in scores[name].items()}
        return figures["clean", 0] - np.mean([value for (kind, _), value in figures.items() if kind in kinds])

    def row(title: str, kinds: list[str]) -> list[str]:
        return [title, *(with_interval(lambda w, name=name: lost(name, kinds, w), lesions) for name in scores)]

    clean = [with_interval(lambda w, s=s: auroc(melanoma, s["clean", 0], w), lesions) for s in scores.values()]
    rows = [row(f"lost to {kind}", [kind]) for kind in STRENGTHS]
    print_table(["AUROC", *scores], [["clean", *clean], *rows, row("lost to all five", list(STRENGTHS))])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
