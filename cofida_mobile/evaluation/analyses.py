"""CoFiDA-M's four looks inside a teacher and its student (its Figure 5)."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ..data import Dataset
from ..data.cache import decoded
from ..data.labels import class_indices
from ..errors import InputError
from ..inference.sharding import run_network
from ..models import Output, Student, Teacher

PHOTOS = 1000
LEVELS = np.linspace(0.05, 0.95, 7)


@dataclass(frozen=True)
class Analyses:
    positive: NDArray  # N
    concepts: dict[str, NDArray]  # each concept's N scores
    edit_size: NDArray  # N: the length of the student's edit
    before: NDArray  # N×2: the teacher's v, on its two main axes
    after: NDArray  # N×2: its u, likewise
    levels: NDArray
    interventions: dict[str, NDArray]  # the teacher's mean score with that concept set to each of `levels`
    teacher_scores: NDArray
    student_scores: NDArray
    alignment: float  # linear CKA of the two networks' u: 1 where they differ by a rotation and a scale


@torch.inference_mode()
def analyse(student: Student, teacher: Teacher, data: Dataset) -> Analyses:
    """On labelled photos with the teacher's concept scores."""
    task = student.description.task
    if teacher.description.task.positive != task.positive:
        raise InputError(f"the teacher flags {teacher.description.task.name}, but the student {task.name}")
    data = data.with_concepts(teacher.concepts)
    data = data.having(sorted(data.samples, key=lambda sample: sample.digest)[:PHOTOS])
    concepts = torch.tensor([sample.concepts for sample in data.samples])
    student_v, v = (
        run_network(network.features, decoded(data.samples, network.preprocessing.size, "Running the analyses"))
        for network in (student, teacher)
    )
    learnt, taught = student.head(student_v), teacher.head(v, concepts)

    def scores(network: Student | Teacher, output: Output) -> NDArray:
        return network.description.task.scores(network.calibrated(output.logits).numpy())

    def with_level(column: int, level: float) -> float:
        return scores(teacher, teacher.head(v, concepts.index_fill(1, torch.tensor(column), level))).mean()

    return Analyses(
        positive=task.is_positive(class_indices(data, task)),
        concepts=dict(zip(teacher.concepts, concepts.T.numpy(), strict=True)),
        edit_size=learnt.edit.norm(dim=1).numpy(),
        before=_main_plane(taught.v),
        after=_main_plane(taught.u),
        levels=LEVELS,
        interventions={
            name: np.array([with_level(column, level) for level in LEVELS])
            for column, name in enumerate(teacher.concepts)
        },
        teacher_scores=scores(teacher, taught),
        student_scores=scores(student, learnt),
        alignment=linear_cka(learnt.u, taught.u),
    )


def linear_cka(a: torch.Tensor, b: torch.Tensor) -> float:
    """Kornblith et al. 2019. Both are photos × features, of any two widths."""
    a, b = a - a.mean(dim=0), b - b.mean(dim=0)
    return float((a.T @ b).norm() ** 2 / ((a.T @ a).norm() * (b.T @ b).norm()).clamp(min=1e-12))


def _main_plane(features: torch.Tensor) -> NDArray:
    centred = features - features.mean(dim=0)
    return (centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, [-1, -2]]).numpy()
