"""The starter on MILK10k's clinical test photos: int8 parity, latency, size, and the time to export.

python benchmarks/starter.py   # on a quiet machine
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from common import clinical, print_table, timed, with_interval
from int8 import runner, stock_float

from cofida_mobile import api
from cofida_mobile.description import Architecture
from cofida_mobile.evaluation.metrics import auroc
from cofida_mobile.export.parity.gate import Agreement
from cofida_mobile.inference.classifier import classify
from cofida_mobile.models import Student
from cofida_mobile.models.backbone import preprocessing_for
from cofida_mobile.recipe import load_recipe

FILES = {"coreml": "model.mlpackage", "tflite": "model.tflite"}


def papers_student(like: Student) -> bytes:
    """Untrained, since the weights' values make no difference to fp32 latency."""
    recipe = load_recipe("paper")
    description = like.description.changed(
        architecture=Architecture(backbone=recipe.student.backbone, hidden=recipe.student.hidden),
        preprocessing=preprocessing_for(recipe.student.backbone, recipe.image_size),
    )
    return stock_float(Student(description))


def main(folder: Path) -> None:
    seconds = {t: timed("-m", "cofida_mobile", "export", "--target", t, "--out", folder / t)[0] for t in FILES}
    reference, (photos,) = api.load_model(), clinical("test")
    task, lesions = reference.description.task, [sample.group for sample in photos]
    positive = np.array([sample.label in task.positive for sample in photos])
    wanted, wanted_retake = classify(reference, photos)

    def row(target: str) -> list[str]:
        path = folder / target / FILES[target]
        model = api.load_model(path)
        got, retake = classify(model, photos)
        agreement = Agreement.of(reference.description, wanted, got)
        scores, its_scores = task.scores(wanted), task.scores(got)
        return [
            model.runtime.title,
            f"{np.abs(scores - its_scores).mean():.4f}",
            f"{agreement.mean_error:.4f}",
            f"{agreement.same_decision:.1%}",
            f"{agreement.flags - agreement.flags_lost} of {agreement.flags}",
            f"{np.mean((retake.argmax(axis=1) > 0) == (wanted_retake.argmax(axis=1) > 0)):.1%}",
            with_interval(lambda w: auroc(positive, scores, w) - auroc(positive, its_scores, w), lesions, ".4f"),
            f"{sum(file.stat().st_size for file in (path, *path.glob('**/*')) if file.is_file()) / 1e6:.2f}",
            f"{seconds[target]:.0f}",
        ]

    header = [
        "int8 on",
        "error in score",
        "in any class",
        "same decision",
        "flags kept",
        "same retake",
        "AUROC down",
        "MB",
        "export, s",
    ]
    print_table(header, [row(target) for target in FILES])

    runs = [runner(c) for c in ((folder / "tflite/model.tflite").read_bytes(), papers_student(reference.student))]
    sizes = (reference.description.preprocessing.size, load_recipe("paper").image_size)
    for _ in range(10):
        for run, size in zip(runs, sizes, strict=True):
            for _ in range(20):
                run(np.random.default_rng(0).integers(256, size=(size, size, 3)))
    ours, papers = (statistics.median(run.times) for run in runs)
    print(f"\nLiteRT, one thread: {ours:.2f} ms against {papers:.1f} ms for the paper's student: {papers / ours:.1f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
