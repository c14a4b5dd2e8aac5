"""Students on other backbones, for int8.py. They are trained briefly, on labels alone, and not for int8.

python benchmarks/students.py [NAME...]   # writes runs/students/NAME.safetensors, in about 15 core-minutes
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import data_folder

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.data import read_data
from cofida_mobile.description import Architecture, Calibration
from cofida_mobile.models import Student
from cofida_mobile.models.backbone import preprocessing_for
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training.hardware import create_accelerator
from cofida_mobile.training.loop import fit
from cofida_mobile.training.photos import Batch, TrainingPhotos, draw
from cofida_mobile.training.post_hoc import calibrate_post_hoc
from cofida_mobile.training.stages.learner import LearnerStage

STUDENTS = {  # backbone, side, width of the head
    "lite0": ("efficientnet_lite0.ra_in1k", 224, 128),
    "mobilenetv3": ("mobilenetv3_large_100.ra_in1k", 224, 128),
    "b2": ("efficientnet_b2.ra_in1k", 288, 512),
}
STEPS, BATCH = 200, 16


class Supervised(LearnerStage):
    name, steps_per_epoch = "Student", STEPS

    def batch(self, step: int, random: np.random.Generator) -> Batch:
        chosen = draw(np.flatnonzero(self.photos.train), BATCH, step, 0)
        return self.photos.augmented(chosen, self.recipe.weak, random)

    def forward(self, batch: Batch, progress: float) -> torch.Tensor:
        return self.supervision(self.online(batch.pixels), batch)

    def validate(self) -> float:
        return 0.0


def trained(name: str) -> Path:
    """Trained on first use."""
    if (path := Path("runs/students", f"{name}.safetensors")).exists():
        return path
    (backbone, size, hidden), recipe, whole = STUDENTS[name], load_recipe("mobile"), read_data(data_folder("milk10k"))
    description = api.load_model().description.changed(
        architecture=Architecture(backbone=backbone, hidden=hidden),
        preprocessing=preprocessing_for(backbone, size),
        calibration=Calibration(),
        ranges={},
        moments={},
    )
    clinical = tuple(sample for sample in whole.samples if sample.domain == "clinical" and sample.split != "test")
    photos = TrainingPhotos(whole.having(clinical), description.task, size)
    torch.manual_seed(0)
    settings = recipe.student.changed(epochs=1, learning_rate=5e-4, label_weight=4.0)
    stage = Supervised(Student(description, pretrained=True), photos, recipe, settings)
    with tempfile.TemporaryDirectory() as folder:
        fit(stage, settings, create_accelerator(), 0, Path(folder, "state"))
    student, validation = calibrate_post_hoc(stage.result, photos, recipe)
    print(
        f"{name}: validation AUROC {validation['clinical'].auroc:.3f}",
        file=sys.stderr,
    )
    return save_checkpoint(student, path).path


if __name__ == "__main__":
    for name in sys.argv[1:] or STUDENTS:
        trained(name)
