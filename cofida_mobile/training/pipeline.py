"""A run from start to end: teacher, student, fitting for int8, threshold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..checkpoint import Checkpoint
from ..choices import Protocol
from ..data import Dataset
from ..data.history import History
from ..data.labels import class_indices, define_task, with_negatives
from ..data.splits import with_splits
from ..description import Architecture, Description, Threshold
from ..errors import InputError
from ..evaluation.metrics import Metrics
from ..models import Network, Teacher
from ..models.backbone import create_backbone, preprocessing_for
from ..models.frozen import FrozenEncoders
from ..recipe import Recipe, Schedule
from ..utils.progress import note
from .collapse import check_not_collapsed
from .features import CachedFeatures, cache_features
from .hardware import create_accelerator
from .loop import Stage, fit
from .photos import TrainingPhotos, cached_sizes
from .post_hoc import calibrate_post_hoc, domain_statistics, with_camera_signature, with_retake_check
from .pretraining import Pretrained
from .protocol import check_enough, choose_domains, with_visible_labels
from .run_folder import RunFolder, RunWriter, inputs_of
from .stages.distillation import DistillationStage, student_of
from .stages.qat import fit_for_int8
from .stages.teacher import TeacherStage
from .summary import Summary


@dataclass(frozen=True)
class Run:
    """A finished training run.

    Attributes:
        student: The student's checkpoint.
        identity: The start of that file's SHA-256.
        protocol: Whether the target domain's labels were used.
        threshold: Its value, how it was chosen, and whether it is verified.
        validation: The student's metrics on the validation photos, by domain.

    Example:
        >>> run = api.train("lesions.csv", "runs/mine")
        >>> print(run.threshold, run.validation["clinical"].auroc)
    """

    student: Path
    identity: str
    protocol: Protocol
    threshold: Threshold
    validation: dict[str, Metrics]


@dataclass(frozen=True)
class Goal:
    """What the user asks a run to learn."""

    protocol: Protocol = "all-labels"
    positive: Sequence[str] = ("melanoma",)
    negative: Sequence[str] = ()
    every_class: bool = False
    source_domain: str | None = None
    target_domain: str | None = None


def plan(data: Dataset, recipe: Recipe, goal: Goal, history: History, keep: bool = True) -> tuple[Dataset, Description]:
    """The data as the run will see it, read in full and split, and the teacher that it will train."""
    description = describe_teacher(data, recipe, goal)
    data = with_visible_labels(data, goal.protocol, description.source_domain)
    data = with_negatives(data, description.task, goal.negative)
    return with_splits(
        history.with_its_splits(history.recognise(data, cached_sizes(recipe.image_size), keep))
    ), description


def describe_teacher(data: Dataset, recipe: Recipe, goal: Goal) -> Description:
    source, target = choose_domains(data, goal.protocol, goal.source_domain, goal.target_domain)
    task = define_task(with_visible_labels(data, goal.protocol, source), goal.positive, goal.every_class, goal.negative)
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
        task=task,
        protocol=goal.protocol,
        source_domain=source,
        deployed_on=target,
    ).inheriting(*data.terms)


def train(
    data: Dataset, folder: RunFolder, recipe: Recipe, goal: Goal, start: Pretrained | None, overwrite: bool
) -> Run:
    folder.check_free(overwrite)
    if start:
        start.require_one_of(recipe.teacher.backbone, recipe.student.backbone)
    history = start.history if start else History()
    data, description = plan(data, recipe, goal, history)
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
        return runner.distill(*runner.teach(teacher, writer), writer, start)


def distill(teacher: Checkpoint, data: Dataset, folder: RunFolder, recipe: Recipe, overwrite: bool) -> Run:
    description = teacher.teacher.description
    if recipe.image_size != description.preprocessing.size:
        raise InputError(
            f"{teacher.path}: trained at {description.preprocessing.size} px, but the recipe's image_size is "
            f"{recipe.image_size}"
        )
    data = data.with_concepts(description.architecture.concepts)
    history = History.find(teacher.path, teacher.identity)
    folder.check_free(overwrite)
    data = with_visible_labels(data, description.protocol, description.source_domain)
    class_indices(data, description.task)
    # What the teacher learnt from must not validate its student.
    data = with_splits(history.with_its_splits(history.recognise(data, cached_sizes(recipe.image_size))))
    inputs = inputs_of(data, recipe, teacher.identity)
    folder.check(inputs, overwrite)
    description = description.inheriting(*data.terms)
    runner = _Runner(data, description, folder, recipe, History.of(data.samples) + history)
    with folder.started(inputs, recipe, overwrite, keep=teacher.path) as writer:
        network = teacher.teacher.described_as(description)
        return runner.distill(network, runner.features(network, RunFolder(teacher.path.parent)), writer)


class _Runner:
    """Each stage keeps its state until the run ends, so a resume passes through finished ones at once."""

    def __init__(
        self, data: Dataset, description: Description, folder: RunFolder, recipe: Recipe, history: History
    ) -> None:
        check_enough(data, description)
        for line in Summary.of(data, description, recipe.sensitivity).announcement():
            note(line)
        self.folder, self.recipe, self.history = folder, recipe, history
        self.photos = TrainingPhotos(data, description.task, recipe.image_size)
        self.statistics = domain_statistics(self.photos)
        self.accelerator = create_accelerator()
        self.metrics: dict[str, Any] = {"protocol": description.protocol, "epochs": {}, "validation": {}}
        precision = "bf16" if self.accelerator.mixed_precision == "bf16" else "fp32"
        note(f"Training on {self.accelerator.device.type} in {precision}.")

    def features(self, teacher: Teacher, earlier: RunFolder | None = None) -> CachedFeatures | None:
        """For a frozen teacher. A trained one keeps its projection, and its `earlier` run may hold the features."""
        if not isinstance(teacher.backbone, FrozenEncoders):
            return None
        folders = [run.private for run in (self.folder, earlier) if run]
        features = cache_features(teacher, self.photos, folders, self.accelerator, fit_projection=not earlier)
        return CachedFeatures(self.photos, features, self.recipe.teacher.feature_noise)

    def teach(self, teacher: Teacher, writer: RunWriter) -> tuple[Teacher, CachedFeatures | None]:
        features = self.features(teacher)
        torch.manual_seed(self.recipe.seed)
        photos = features or self.photos
        stage = TeacherStage(teacher.with_backbone(nn.Identity()) if features else teacher, photos, self.recipe)
        self._fit(stage, self.recipe.teacher)
        taught, _ = self._calibrate(stage.result, photos, writer)
        taught = taught.with_backbone(teacher.backbone) if features else taught
        return writer.keep_network(self.folder.teacher, taught, self.history).teacher, features

    def distill(
        self, teacher: Teacher, features: CachedFeatures | None, writer: RunWriter, start: Pretrained | None = None
    ) -> Run:
        torch.manual_seed(self.recipe.seed)
        student = student_of(teacher, self.recipe)
        if start and start.backbone != teacher.description.architecture.backbone:
            start.start(student)
        teacher = teacher.with_backbone(nn.Identity()) if features else teacher
        stage = DistillationStage(student, teacher, self.photos, self.recipe, features)
        self._fit(stage, self.recipe.student)
        student = with_retake_check(fit_for_int8(stage.result, self.photos, self.recipe, self._fit), self.photos)
        student = with_camera_signature(student, self.photos)
        student, validation = self._calibrate(student, self.photos, writer)
        saved = writer.keep_network(self.folder.student, student, self.history)
        return Run(saved.path, saved.identity, student.description.protocol, student.description.threshold, validation)

    def _fit(self, stage: Stage, schedule: Schedule) -> None:
        epochs = fit(stage, schedule, self.accelerator, self.recipe.seed, self.folder.state(stage.name))
        self.metrics["epochs"][stage.name.lower()] = epochs

    def _calibrate[N: Network](
        self, network: N, photos: TrainingPhotos, writer: RunWriter
    ) -> tuple[N, dict[str, Metrics]]:
        network = network.changed(domains=self.statistics)
        network, validation = calibrate_post_hoc(network, photos, self.recipe, unseen=self.history.complete)
        self.metrics["validation"][network.description.role] = {k: asdict(v) for k, v in validation.items()}
        writer.record(self.metrics)
        check_not_collapsed(network, photos)
        return network, validation
