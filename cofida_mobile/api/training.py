"""Making a model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..choices import Protocol
from ..errors import InputError
from .arguments import (
    PathLike,
    as_texts,
    check_choice,
    check_free,
    open_checkpoint,
    open_pretrained,
    open_recipe,
)

if TYPE_CHECKING:
    from torch import nn

    from ..checkpoint import Checkpoint
    from ..concepts.table import Scored, Scorer
    from ..training.pipeline import Run
    from ..training.pretraining import Pretrained


def train(
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike = "mobile",
    protocol: Protocol = "all-labels",
    positive: Sequence[str] = ("melanoma",),
    every_class: bool = False,
    sensitivity: float | None = None,
    source_domain: str | None = None,
    target_domain: str | None = None,
    start: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Train a teacher, distil a student and fit it for int8. The same call resumes an interrupted run."""
    check_choice(protocol, Protocol)
    settings = open_recipe(recipe, sensitivity)
    from ..data import read_data
    from ..training import pipeline
    from ..training.run_folder import RunFolder

    return pipeline.train(
        read_data(Path(data)),
        RunFolder(Path(out)),
        settings,
        protocol,
        as_texts(positive),
        every_class,
        source_domain,
        target_domain,
        open_pretrained(start),
        overwrite,
    )


def distill(
    teacher: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    sensitivity: float | None = None,
    overwrite: bool = False,
) -> Run:
    """Distil a student from a trained teacher. The recipe defaults to that of the teacher's run."""
    from ..data import read_data
    from ..training import pipeline
    from ..training.run_folder import RunFolder

    checkpoint = open_checkpoint(teacher, "teacher")
    beside = RunFolder(checkpoint.path.parent).recipe
    settings = open_recipe(recipe or (beside if beside.is_file() else "mobile"), sensitivity)
    return pipeline.distill(checkpoint, read_data(Path(data)), RunFolder(Path(out)), settings, overwrite)


def pretrain(
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike = "mobile",
    model: PathLike | None = None,
    overwrite: bool = False,
) -> Pretrained:
    """Contrastive pre-training of the recipe's student backbone, or of `model`'s. It needs no labels."""
    from ..data import read_data
    from ..training.pretraining import pretrain
    from ..training.run_folder import RunFolder

    checkpoint = open_checkpoint(model) if model else None
    return pretrain(read_data(Path(data)), RunFolder(Path(out)), open_recipe(recipe, None), checkpoint, overwrite)


def concepts(
    data: PathLike,
    out: PathLike,
    *,
    scorer: PathLike = "starter",
    concepts: PathLike | None = None,
    overwrite: bool = False,
) -> Scored:
    """Write `data` as a table with concept scores, for `train`.

    `scorer` is "starter", "monet" (from the hub) or a folder with MONET's files. For MONET, `concepts` may name a
    text file with one concept on each line, and commas between its synonyms.
    """
    check_free(out, overwrite)
    from ..concepts.table import score
    from ..data import read_data
    from ..utils.files import write_atomically

    dataset = read_data(Path(data))
    scored, text = score(_open_scorer(scorer, concepts), dataset, Path(out))
    write_atomically(Path(out), text)
    return scored


def _open_scorer(scorer: PathLike, concepts: PathLike | None) -> Scorer:
    from ..concepts.monet import MILK10K_CONCEPTS, MonetScorer
    from ..concepts.starter import StarterScorer
    from ..utils.files import read_text
    from ..utils.progress import note

    if scorer == "starter":
        if concepts:
            raise InputError("the starter scores MILK10k's seven concepts only; for your own, add --scorer monet")
        note("Scorer: the starter's concept head")
        return StarterScorer()
    if scorer != "monet" and not Path(scorer).is_dir():
        raise InputError(f"{scorer}: neither a folder, nor one of starter, monet")
    note(f"Scorer: {scorer}")
    lines = read_text(Path(concepts)).splitlines() if concepts else MILK10K_CONCEPTS
    return MonetScorer(None if scorer == "monet" else Path(scorer), lines)


def import_classifier(
    model: nn.Module,
    out: PathLike,
    *,
    classes: Sequence[str],
    positive: Sequence[str] = ("melanoma",),
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    threshold: float = 0.5,
    data: PathLike | None = None,
    terms: Sequence[str] = (),
    overwrite: bool = False,
) -> Checkpoint:
    """Write a timm classifier as a checkpoint, once it is shown to give the same predictions.

    `classes` names its outputs in order; for one sigmoid output, the negative class and then the positive.
    `size`, `mean` and `std` are those it was trained with, by default timm's. `data` is photos like those it
    was trained on, which `calibrate` and `tune` need.
    """
    check_free(out, overwrite)
    from ..checkpoint import save_checkpoint
    from ..data import read_data
    from ..training.importing import as_student, learn_camera

    student = as_student(model, classes, as_texts(positive), size, mean, std, threshold, as_texts(terms))
    if data:
        student = learn_camera(student, read_data(Path(data), labelled=False))
    return save_checkpoint(student, Path(out))
