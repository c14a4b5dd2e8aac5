"""The one training loop. A stage supplies batches, a loss and a validation metric."""

import json
import math
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor, nn

from ..checkpoint import read_tensors, write_tensors
from ..errors import CheckFailedError
from ..recipe import Schedule
from ..utils.progress import note, track
from ..utils.threads import CORES, in_threads
from . import processes
from .hardware import FastDepthwise

FINAL_LEARNING_RATE = 1e-6
MAX_GRADIENT_NORM = 5.0
SAVE_EVERY_SECONDS = 120


class Stage(nn.Module):
    name: str
    metric = ""  # what `validate` returns, for the log; higher is better
    steps_per_epoch: int
    result: nn.Module  # what is validated and kept
    mixed_precision = True

    def batch(self, step: int, random: np.random.Generator) -> Any:
        """Runs on a worker thread, and must depend on its arguments alone."""
        raise NotImplementedError

    def forward(self, batch: Any, progress: float) -> Tensor:
        """The loss. `progress` runs from 0 to 1."""
        raise NotImplementedError

    def after_step(self, step: int) -> None:
        pass

    def validate(self) -> float:
        """With nothing to validate on, every epoch ties and the last is kept."""
        return 0.0


@dataclass
class _Position:
    step: int = 0
    summed_loss: float = 0.0
    epochs: list[dict[str, float]] = field(default_factory=list)

    def epochs_since_best(self) -> int:
        """Of equally good epochs the latest is best: a small validation set ties easily."""
        return int(np.argmax([epoch["validation"] for epoch in reversed(self.epochs)])) if self.epochs else 0


def fit(stage: Stage, schedule: Schedule, accelerator: Accelerator, seed: int, state: Path) -> list[dict]:
    """Train, leave the best epoch's weights in `stage.result`, and return each epoch's metrics.

    Everything random follows from the seed and the step, so going on from `state` changes nothing. Several
    processes each take a batch a step, and so need fewer steps for an epoch.
    """
    device = accelerator.device
    stage.to(device)
    optimizer = _optimizer(stage, schedule)
    stored = processes.from_main(lambda: read_tensors(state) if state.exists() else None)
    position, best = _restore(*stored, stage, optimizer) if stored else (_Position(), {})
    del stored
    processes.copy_from_main(stage.state_dict().values())
    per_epoch = math.ceil(stage.steps_per_epoch / processes.COUNT)
    total = schedule.epochs * per_epoch
    steps = range(position.step, total if position.epochs_since_best() < schedule.patience else 0)
    if position.step and steps:
        note(f"{stage.name}: resuming at step {position.step} of {total}")
    threads = 1 if device.type == "cpu" else CORES
    own = map(_batch_number, steps)
    batches = in_threads(lambda number: stage.batch(number, np.random.default_rng([seed, number])), own, threads)
    autocast = accelerator.autocast if stage.mixed_precision else nullcontext
    saved = time.monotonic()

    stage.train()
    for batch in track(batches, stage.name, total, position.step):
        step = position.step
        torch.manual_seed(seed * 2**24 + _batch_number(step))  # the CPU's generator reads only 32 bits
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(schedule, step, total)
        with autocast(), FastDepthwise():
            loss = stage(send_to_device(batch, device), step / total)
        accelerator.backward(loss)
        if processes.COUNT > 1:
            processes.average([loss := loss.detach(), *_changed_by_a_step(stage)])
        norm = nn.utils.clip_grad_norm_(stage.parameters(), MAX_GRADIENT_NORM, foreach=True)
        if not math.isfinite(loss.item() + float(norm)):
            raise CheckFailedError(f"{stage.name}: the loss is not finite at step {step}; lower learning_rate")
        optimizer.step()
        optimizer.zero_grad()
        stage.after_step(step)
        position.step += 1
        position.summed_loss += loss.item()

        if epoch_ended := position.step % per_epoch == 0:
            with torch.no_grad(), autocast():
                validation = stage.eval().validate()
            validation = processes.from_main(partial(float, validation))  # so that all stop together
            stage.train()
            mean_loss, position.summed_loss = position.summed_loss / per_epoch, 0.0
            position.epochs.append({"loss": mean_loss, "validation": validation})
            validated = f", validation {stage.metric} {validation:.4f}" if stage.metric else ""
            note(f"{stage.name}: epoch {len(position.epochs)}/{schedule.epochs}, loss {mean_loss:.4f}{validated}")
            if position.epochs_since_best() == 0:
                best = {name: tensor.clone() for name, tensor in stage.result.state_dict().items()}
        if processes.MAIN and (epoch_ended or time.monotonic() - saved > SAVE_EVERY_SECONDS):
            _save(state, stage, optimizer, position, best)
            saved = time.monotonic()
        if position.epochs_since_best() >= schedule.patience:
            note(f"{stage.name}: stopped early, after {schedule.patience} epochs without improvement")
            break

    stage.result.load_state_dict(best)
    stage.eval().cpu()
    return position.epochs


def learning_rate(schedule: Schedule, step: int, total: int) -> float:
    """A linear warm-up into cosine annealing."""
    floor = min(FINAL_LEARNING_RATE, schedule.learning_rate)
    annealed = floor + (schedule.learning_rate - floor) * (1 + math.cos(math.pi * step / total)) / 2
    return annealed * min(1.0, (step + 1) / max(1.0, schedule.warmup * total))


def _batch_number(step: int) -> int:
    return step * processes.COUNT + processes.RANK


def _changed_by_a_step(stage: Stage) -> list[Tensor]:
    """Gradients, and BatchNorm's running statistics."""
    learning = (module for module in stage.modules() if module.training)
    statistics = (buffer for module in learning for buffer in module.buffers(recurse=False))
    gradients = (parameter.grad for parameter in stage.parameters() if parameter.grad is not None)
    return [*gradients, *(buffer for buffer in statistics if buffer.is_floating_point())]


def _optimizer(stage: Stage, schedule: Schedule) -> torch.optim.AdamW:
    learning = [parameter for parameter in stage.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in learning if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in learning if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, fused=True)


def _save(
    path: Path, stage: Stage, optimizer: torch.optim.Optimizer, position: _Position, best: dict[str, Tensor]
) -> None:
    parts = {"stage": stage.state_dict(), "best": best, **optimizer.state_dict()["state"]}
    tensors = {f"{part}/{name}": value.clone() for part, named in parts.items() for name, value in named.items()}
    write_tensors(path, tensors, json.dumps(asdict(position)))


def _restore(
    tensors: dict[str, Tensor], text: str, stage: Stage, optimizer: torch.optim.Optimizer
) -> tuple[_Position, dict[str, Tensor]]:
    parts: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in tensors.items():
        part, name = key.split("/", 1)
        parts.setdefault(part, {})[name] = tensor
    stage.load_state_dict(parts.pop("stage"))
    best = parts.pop("best")
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(key): parts[key] for key in parts}})
    # The fused optimizer walks raw memory, so its moments must be laid out as their parameters are.
    for parameter, moments in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
    return _Position(**json.loads(text)), best
