import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import QUICK_RECIPE, write_lesions

from cofida_mobile import api
from cofida_mobile.training.stages.contrastive import multi_positive_info_nce

TWO_PROCESSES = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


def test_two_processes_stay_equal_and_one_writes(tmp_path):
    table, recipe = write_lesions(tmp_path / "data", 40), tmp_path / "recipe.toml"
    tuning = "[pretrain]\nepochs = 1\n[tune]\nsteps = 4\nlearning_rate = 1e-5\ninner_step = 0.1\nsecond_order = true\n"
    recipe.write_text(QUICK_RECIPE.replace("epochs = 0", "epochs = 1") + tuning)
    script = Path(__file__).with_name("on_two_processes.py")
    subprocess.run([*TWO_PROCESSES, script, table, recipe, tmp_path], check=True, timeout=400)

    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert list(first["stages"]) == ["Pretraining", "Teacher", "Student", "Int8", "Tuning"]
    for mine, theirs in zip(first["stages"].values(), second["stages"].values(), strict=True):
        assert len({*mine["batches"], *theirs["batches"]}) == 2 * len(mine["batches"]) > 0
        assert mine["before"] != mine["after"] == theirs["after"]
        assert mine["epochs"] == theirs["epochs"]
    assert first["identity"] == second["identity"] == api.load_model(tmp_path / "process0/run").identity
    assert (tmp_path / "process0/tuned/student.safetensors").exists()
    assert not (tmp_path / "process1").exists()

    # Each validated half of the photos in training, and the figure is that of all of them.
    metrics = json.loads((tmp_path / "process0/run/metrics.json").read_text())
    whole = [figures["auroc"] for figures in metrics["validation"]["teacher"].values()]
    assert metrics["epochs"]["teacher"][0]["validation"] == pytest.approx(sum(whole) / 2, abs=0.03)

    weight = torch.ones(4, requires_grad=True)
    multi_positive_info_nce(torch.arange(48.0).sin().view(2, 6, 4) * weight, 0.5).backward()
    assert first["gradient"] == second["gradient"] == pytest.approx(weight.grad.tolist(), abs=1e-5)
