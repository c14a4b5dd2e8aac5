"""A run from start to end: teacher, student, fitting for int8, threshold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from ..checkpoint import Checkpoint
from ..choices import Protocol
from ..data import Dataset
from ..data.history import History
from ..data.labels import define_task
from ..description import Architecture, Description, Threshold
from ..errors import InputError
from ..evaluation.metrics import Metrics
from ..models import Network, Teacher
from ..models.backbone import create_backbone, preprocessing_for
from ..recipe import Recipe, Schedule
from ..utils.progress import note
from .hardware import create_accelerator
from .loop import Stage, fit
from .photos import TrainingPhotos
from .post_hoc import calibrate_post_hoc, deployed_batchnorm, domain_statistics
from .pretraining import Pretrained
from .protocol import check_enough, choose_domains, visible
from .run_folder import RunFolder, RunWriter, inputs_of
from .stages.distillation import DistillationStage, student_of
from .stages.qat import fit_for_int8
from .stages.teacher import TeacherStage


@dataclass(frozen=True)
class Run:
    student: Path
    identity: str
    protocol: Protocol
    threshold: Threshold
    validation: dict[str, Metrics]  # the student's, by domain


def train(
    data: Dataset,
    folder: RunFolder,
    recipe: Recipe,
    protocol: Protocol,
    positive: Sequence[str],
    every_class: bool,
    source_domain: str | None,
    target_domain: str | None,
    start: Pretrained | None,
    overwrite: bool,
) -> Run:
    source, target = choose_domains(data, protocol, source_domain, target_domain)
    if start:
        start.require_one_of(recipe.teacher.backbone, recipe.student.backbone)
    history = start.history if start else History()
    data = visible(history.with_its_splits(data), protocol, source)
    description = describe_teacher(data, recipe, protocol, positive, every_class, source, target)
    if start:
        description = description.inheriting(*start.terms)
    if not data.concepts:
        note("The data has no concept scores, so the teacher has none: it learns from the images alone.")
    inputs = inputs_of(data, recipe, f"{description.model_dump_json()} {start and start.identity}")
    folder.check(inputs, overwrite)
    torch.manual_seed(recipe.seed)
    teacher = Teacher(description, recipe.pretrained)
    # A backbone that cannot be had should stop the run now, and not after the teacher's training.
    create_backbone(recipe.student.backbone, recipe.image_size, recipe.pretrained)
    runner = _Runner(data, description, folder, recipe, History.of(data.samples) + history)
    if start:
        start.start(teacher)
    with folder.started(inputs, recipe, overwrite) as writer:
        return runner.distill(runner.teach(teacher, writer), writer, start)


def describe_teacher(
    data: Dataset,
    recipe: Recipe,
    protocol: Protocol,
    positive: Sequence[str],
    every_class: bool,
    source: str | None,
    target: str | None,
) -> Description:
    settings = recipe.teacher
    return Description(
        role="teacher",
        architecture=Architecture(
            backbone=settings.backbone,
            hidden=settings.hidden,
            concepts=data.concepts if settings.concepts else (),
            gated=settings.gated,
            film=settings.film,
        ),
        preprocessing=preprocessing_for(settings.backbone, recipe.image_size),
        task=define_task(data, positive, every_class),
        protocol=protocol,
        source_domain=source,
        deployed_on=target,
    ).inheriting(*data.terms)


def distill(teacher: Checkpoint, data: Dataset, folder: RunFolder, recipe: Recipe, overwrite: bool) -> Run:
    description = teacher.teacher.description
    if recipe.image_size != description.preprocessing.size:
        raise InputError(
            f"{teacher.path}: trained at {description.preprocessing.size} px, but the recipe's image_size is "
            f"{recipe.image_size}"
        )
    data = data.with_concepts(description.architecture.concepts)
    history = History.find(teacher.path, teacher.identity)
    data = history.with_its_splits(data)  # what the teacher learnt from must not validate its student
    data = visible(data, description.protocol, description.source_domain)
    inputs = inputs_of(data, recipe, teacher.identity)
    folder.check(inputs, overwrite)
    description = description.inheriting(*data.terms)
    runner = _Runner(data, description, folder, recipe, History.of(data.samples) + history)
    with folder.started(inputs, recipe, overwrite, keep=teacher.path) as writer:
        return runner.distill(teacher.teacher.described_as(description), writer)


class _Runner:
    """Each stage keeps its state until the run ends, so a resume passes through finished ones at once."""

    def __init__(
        self, data: Dataset, description: Description, folder: RunFolder, recipe: Recipe, history: History
    ) -> None:
        check_enough(data, description)
        _announce(data, description)
        self.folder, self.recipe, self.history = folder, recipe, history
        self.photos = TrainingPhotos(data, description.task, recipe.image_size)
        self.statistics = domain_statistics(self.photos)
        self.accelerator = create_accelerator()
        self.metrics: dict[str, Any] = {"protocol": description.protocol, "epochs": {}, "validation": {}}
        precision = "bf16" if self.accelerator.mixed_precision == "bf16" else "fp32"
        note(f"Training on {self.accelerator.device.type} in {precision}.")

    def teach(self, teacher: Teacher, writer: RunWriter) -> Teacher:
        torch.manual_seed(self.recipe.seed)
        stage = TeacherStage(teacher, self.photos, self.recipe)
        self._fit(stage, self.recipe.teacher)
        return self._save(stage.result, self.folder.teacher, writer)[0].teacher

    def distill(self, teacher: Teacher, writer: RunWriter, start: Pretrained | None = None) -> Run:
        torch.manual_seed(self.recipe.seed)
        student = student_of(teacher, self.recipe)
        if start and start.backbone != teacher.description.architecture.backbone:
            start.start(student)
        stage = DistillationStage(student, teacher, self.photos, self.recipe)
        self._fit(stage, self.recipe.student)
        student = fit_for_int8(stage.result, self.photos, self.recipe, self._fit)
        saved, validation = self._save(student, self.folder.student, writer)
        description = saved.description
        return Run(saved.path, saved.identity, description.protocol, description.threshold, validation)

    def _fit(self, stage: Stage, schedule: Schedule) -> None:
        epochs = fit(stage, schedule, self.accelerator, self.recipe.seed, self.folder.state(stage.name))
        self.metrics["epochs"][stage.name.lower()] = epochs

    def _save(self, network: Network, path: Path, writer: RunWriter) -> tuple[Checkpoint, dict[str, Metrics]]:
        network = network.changed(domains=self.statistics, moments=deployed_batchnorm(network, self.photos))
        network, validation = calibrate_post_hoc(network, self.photos, self.recipe, unseen=self.history.complete)
        self.metrics["validation"][network.description.role] = {k: asdict(v) for k, v in validation.items()}
        writer.record(self.metrics)
        return writer.keep_network(path, network, self.history), validation


def _announce(data: Dataset, description: Description) -> None:
    task = description.task
    splits = Counter(sample.split for sample in data.samples)
    note(
        f"{len(data.samples)} photos: {splits['train']} train, {splits['val']} validation, "
        f"{splits['test']} test. Protocol: {description.protocol}."
    )
    counts = Counter(sample.label for sample in data.samples)
    for name in task.classes:
        labels = ", ".join(f"{label} {counts[label]}" for label, c in task.labels.items() if c == name)
        note(f"  class {name}{' (flagged)' if name in task.positive else ''}: {labels}")
    if counts[None]:
        note(f"  without a label, used for consistency and distillation only: {counts[None]}")
    if not any(sample.group for sample in data.samples):
        note("No lesion or patient is named, so each photo counts as its own lesion in the split.")
