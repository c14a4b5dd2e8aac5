"""Run by `torchrun` for test_processes.py. Each process notes what it computed, and writes to a folder of its own."""

import hashlib
import json
import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

from cofida_mobile import api
from cofida_mobile.calibration.tuning import adaptation
from cofida_mobile.training import loop, pipeline, pretraining, processes
from cofida_mobile.training.stages.contrastive import multi_positive_info_nce

table, recipe, folder = map(Path, sys.argv[1:])
out, stages = folder / f"process{processes.RANK}", {}


def noting_fit(stage, *arguments):
    before, trained_on = digest(stage), []
    stage.register_forward_pre_hook(lambda _, inputs: trained_on.append(hash_of(inputs[0])))
    epochs = loop.fit(stage, *arguments)
    stages[stage.name] = {"before": before, "after": digest(stage), "epochs": epochs, "batches": trained_on}
    return epochs


def hash_of(batch):
    """A hash of all that the loop handed to the stage."""
    return hashlib.sha256(
        b"".join(part.numpy().tobytes() for part in tree_leaves(batch) if part is not None)
    ).hexdigest()


def digest(stage):
    return hashlib.sha256(b"".join(t.contiguous().numpy().tobytes() for t in stage.state_dict().values())).hexdigest()


pipeline.fit = pretraining.fit = adaptation.fit = noting_fit
api.pretrain(table, out / "pre", recipe=recipe)
run = api.train(table, out / "run", recipe=recipe)
torch.distributed.barrier()
api.tune(table, out / "tuned", model=folder / "process0/run", recipe=recipe)

weight, inputs = torch.ones(4, requires_grad=True), torch.arange(48.0).sin().view(2, 6, 4)
own = inputs.chunk(2, dim=1)[processes.RANK] * weight
multi_positive_info_nce(processes.gathered(own, dim=1), 0.5).backward()
processes.average([weight.grad])
noted = {"stages": stages, "identity": run.identity, "gradient": weight.grad.tolist()}
(folder / f"{processes.RANK}.json").write_text(json.dumps(noted))
