"""A model that has collapsed stops its run, and one at chance says so."""

import numpy as np
import pytest
import torch
from conftest import QUICK_RECIPE
from scipy.special import expit
from test_equations import described

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.models import Teacher
from cofida_mobile.training.collapse import collapse
from cofida_mobile.training.photos import TrainingPhotos

MODEL = described("test_resnet", 8, "student")  # its threshold is 0.5


@pytest.mark.parametrize(
    ("mean", "spread", "unlabelled", "symptom"),
    [
        (-2, 1.2, True, None),
        (-6, 1, True, "flags 0"),
        (6, 1, True, "flags 500"),
        (-6, 1, False, None),
        (0, 0.05, False, "vary"),
    ],
)
def test_the_symptoms(mean, spread, unlabelled, symptom):
    random = np.random.default_rng(0)
    source, target = (expit(random.normal(*where, 500)) for where in ((-1, 1.5), (mean, spread)))
    found = collapse(MODEL, *(np.column_stack([1 - p, p]) for p in (source, target)), unlabelled)
    assert symptom in found if symptom else found is None


def test_a_run_whose_teacher_gives_the_target_one_answer_stops(table, tmp_path, command, monkeypatch):
    def blind_to_clinical(self, network, indices, device=None):
        found = outputs(self, network, indices)
        clinical = torch.tensor(self.domains[indices] == "clinical")[:, None]
        return found._replace(
            logits=found.logits.where(~clinical, -1) if isinstance(network, Teacher) else found.logits
        )

    outputs = TrainingPhotos.outputs
    monkeypatch.setattr(TrainingPhotos, "outputs", blind_to_clinical)
    (recipe := tmp_path / "quick.toml").write_text(QUICK_RECIPE)
    result = command("train", table, "--recipe", recipe, "--protocol", "unlabelled-target", "--out", tmp_path / "run")
    assert (result.status, "teacher has collapsed on the clinical photos" in result.err) == (1, True)
    assert not list((tmp_path / "run").glob("*.safetensors"))


def test_a_model_at_chance_says_so_where_it_is_used(run, few, tmp_path, command):
    student = api.load_model(run).student
    student.classifier[3].weight.data.neg_()
    backwards = save_checkpoint(student, tmp_path / "backwards.safetensors")
    api.threshold(few, 0.5, tmp_path / "set.safetensors", model=backwards.path, held_out=True)
    for line in (["predict", few], ["evaluate", few, "--split", "val"]):
        assert "no better than chance" in command(*line, "--model", tmp_path / "set.safetensors").out
