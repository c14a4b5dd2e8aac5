"""Steps of each training stage, data loading included, against the same losses in a plain fp32 loop.

python benchmarks/training_speed.py   # on a quiet machine
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import data_folder, print_table

from cofida_mobile import api
from cofida_mobile.calibration.profile import Profile
from cofida_mobile.calibration.tuning.camera_simulator import CameraSimulator
from cofida_mobile.calibration.tuning.guided import GuidedStage
from cofida_mobile.data import read_data
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.imaging.statistics import measure
from cofida_mobile.models import Teacher
from cofida_mobile.models.encoder import Encoder
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training.hardware import create_accelerator
from cofida_mobile.training.loop import Stage, fit
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.pipeline import Goal, describe_teacher
from cofida_mobile.training.stages.contrastive import ContrastiveStage
from cofida_mobile.training.stages.distillation import DistillationStage, student_of
from cofida_mobile.training.stages.teacher import TeacherStage

# Stage, recipe and steps to time. Two more come first, to warm up.
CASES = [
    ("teacher", "paper", 2),
    ("distillation", "mobile", 12),
    ("tuning", "mobile", 12),
    ("pre-training", "mobile", 6),
]
WARM_UP = 2


def stage_of(kind: str, name: str, plain: bool) -> Stage:
    recipe = load_recipe(name)
    if name == "mobile":  # a frozen teacher's steps take no time, so here one is trained in its place
        recipe = recipe.changed(teacher=recipe.teacher.changed(backbone="mobilenetv3_large_100.ra_in1k"))
    recipe = recipe.changed(batch_size=8) if name == "paper" else recipe  # in fp32, its own batch takes 20 GB
    data = read_data(data_folder("milk10k"))
    data = data.having(data.samples[:256]).all_in("train")
    description = describe_teacher(data, recipe, Goal(positive=["cancer"], every_class=True))
    photos, teacher = TrainingPhotos(data, description.task, recipe.image_size), Teacher(description)
    if plain:
        sizes = photos.cache.sizes
        photos.cache.get = lambda index, rendition=0: read_photo(data.samples[index].path, sizes[rendition])
    if kind == "teacher":
        return TeacherStage(teacher, photos, recipe)
    if kind == "distillation":
        recipe = recipe.changed(student=recipe.student.changed(teacher_turns=0)) if plain else recipe
        return DistillationStage(student_of(teacher, recipe), teacher, photos, recipe)
    starter = api.load_model().student
    if kind == "pre-training":
        return ContrastiveStage(Encoder(recipe.student.backbone, starter.preprocessing), photos, recipe)
    values, known = np.stack(list(map(measure, photos.pixels(photos.train, 50)))), starter.description
    profile = Profile.of("phone", values, recipe.image_size, "clinical", known.domains["clinical"])
    return GuidedStage(
        starter, api.load_model().student, photos, photos.train, CameraSimulator(photos, [profile], known), recipe
    )


def plain_loop(stage: Stage, steps: int, tick: Callable[[], None]) -> None:
    class Batches(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return steps

        def __getitem__(self, step: int) -> object:
            return stage.batch(step, np.random.default_rng(step))

    stage.to(memory_format=torch.contiguous_format).train()
    for encoder in (module for module in stage.modules() if isinstance(module, Encoder)):
        encoder.normalise = lambda pixels, usual=encoder.normalise: usual(pixels).contiguous()
    optimizer = torch.optim.AdamW([parameter for parameter in stage.parameters() if parameter.requires_grad], 1e-4)
    loader = torch.utils.data.DataLoader(
        Batches(), None, num_workers=1, prefetch_factor=1, multiprocessing_context="fork"
    )
    for step, batch in enumerate(loader):
        stage(batch, 0.5).backward()
        torch.nn.utils.clip_grad_norm_(stage.parameters(), 5)
        optimizer.step()
        optimizer.zero_grad()
        stage.after_step(step)
        tick()


def our_loop(stage: Stage, steps: int, tick: Callable[[], None]) -> None:
    usual, stage.steps_per_epoch, stage.validate = stage.after_step, steps, lambda: 0.0
    stage.after_step = lambda step: (usual(step), tick())
    with tempfile.TemporaryDirectory() as folder:
        fit(stage, load_recipe("mobile").int8, create_accelerator(), 0, Path(folder, "state"))


def seconds_a_step(kind: str, name: str, steps: int, plain: bool) -> float:
    stage, times = stage_of(kind, name, plain), [0.0]
    # Loading runs ahead, so more steps follow those that are timed.
    try:
        (plain_loop if plain else our_loop)(stage, WARM_UP + steps + 4, lambda: _tick(times, WARM_UP + steps))
    except _Timed:
        seconds = (times[-1] - times[WARM_UP]) / steps
    if kind == "distillation" and not plain:  # the teacher's one pass over all photos, shared out over the run
        start, stage.teacher_outputs = time.perf_counter(), None
        with create_accelerator().autocast():
            stage(stage.batch(0, np.random.default_rng(0)), 0)
        seconds += (time.perf_counter() - start) / len(stage.pool) * stage.recipe.batch_size / stage.settings.epochs
    return seconds


class _Timed(Exception):
    pass


def _tick(times: list[float], last: int) -> None:
    times.append(time.perf_counter())
    if len(times) > last:
        raise _Timed


def row(case: int) -> list[str]:
    """Each in a new process, since ours changes a setting of the allocator."""
    lines = ([sys.executable, __file__, str(case), loop] for loop in ("plain", "ours"))
    plain, ours = (json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout) for line in lines)
    return [
        *CASES[case][:2],
        *("{:.2f} s, {:.1f} GB".format(*each) for each in (plain, ours)),
        f"{plain[0] / ours[0]:.1f}×",
    ]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        seconds = seconds_a_step(*CASES[int(sys.argv[1])], sys.argv[2] == "plain")
        print([float(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6])
    else:
        print_table(["stage", "recipe", "a step of the plain loop", "ours", "speed"], map(row, range(len(CASES))))
