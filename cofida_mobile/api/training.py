"""Making a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    open_data,
    open_pretrained,
    open_recipe,
)

if TYPE_CHECKING:
    from torch import nn

    from ..checkpoint import Checkpoint
    from ..concepts.table import Scored, Scorer
    from ..training.pipeline import Run
    from ..training.pretraining import Pretrained
    from ..training.summary import Summary


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: PathLike = "mobile",
    protocol: Protocol = "all-labels",
    positive: Sequence[str] = ("melanoma",),
    negative: Sequence[str] = (),
    relabel: Mapping[str, str] | None = None,
    every_class: bool = False,
    sensitivity: float | None = None,
    source_domain: str | None = None,
    target_domain: str | None = None,
    start: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Train a teacher, distil a student, and give it int8 ranges, a retake check and a threshold.

    The same call resumes an interrupted run.

    Args:
        data: One or several data sets: tables, folders of class subfolders, or public sets' folders.
        out: The run's folder.
        recipe: "mobile", "paper" or a TOML file.
        protocol: With "unlabelled-target", no label of the target domain is used.
        positive: The labels to flag. "cancer" means every malignant diagnosis.
        negative: Labels of your own that are not to be flagged. Known diagnoses need no naming.
        relabel: What a label means, such as {"C43.5": "melanoma"}. An empty meaning takes the label away.
        every_class: Keep each label as a class, and do not merge the negatives into one.
        sensitivity: The recall to set the threshold for. By default, the recipe's.
        source_domain: The labelled domain. By default, the dermoscopic one.
        target_domain: The domain that the model is for. By default, "clinical" or the only other one.
        start: A run of `pretrain`, to start the backbone from.
        overwrite: Replace a finished run in `out`, once the new one has finished.

    Returns:
        The student's path, its threshold, and its metrics on the validation photos.

    Raises:
        InputError: A row, photo or label cannot be used, or `out` holds another run.
        CheckFailedError: The loss stopped being finite.

    Example:
        >>> run = api.train(["milk10k", "ham10000"], "runs/triage", positive=["cancer"], every_class=True)
        >>> print(run.threshold)
    """
    check_choice(protocol, Protocol)
    settings, dataset = open_recipe(recipe, sensitivity), open_data(data, relabel)
    from ..training import pipeline
    from ..training.run_folder import RunFolder

    goal = pipeline.Goal(protocol, as_texts(positive), as_texts(negative), every_class, source_domain, target_domain)
    return pipeline.train(dataset, RunFolder(Path(out)), settings, goal, open_pretrained(start), overwrite)


def check_data(
    data: PathLike | Sequence[PathLike],
    *,
    recipe: PathLike = "mobile",
    protocol: Protocol = "all-labels",
    positive: Sequence[str] = ("melanoma",),
    negative: Sequence[str] = (),
    relabel: Mapping[str, str] | None = None,
    every_class: bool = False,
    sensitivity: float | None = None,
    source_domain: str | None = None,
    target_domain: str | None = None,
    start: PathLike | None = None,
) -> Summary:
    """Read everything that `train` would, and train nothing. This is `train --check`.

    Args:
        data, recipe, protocol, positive, negative, relabel, every_class, sensitivity, source_domain, target_domain,
            start: As for `train`.

    Returns:
        The counts by class, domain and split, what was passed over, the copies, and the sensitivity that the
        validation photos can support.

    Raises:
        InputError: `train` would refuse this data.

    Example:
        >>> print(api.check_data("lesions.csv", positive=["cancer"]).support)
    """
    check_choice(protocol, Protocol)
    settings, dataset = open_recipe(recipe, sensitivity), open_data(data, relabel)
    from ..data.history import History
    from ..training.pipeline import Goal, plan
    from ..training.protocol import check_enough
    from ..training.summary import Summary

    goal = Goal(protocol, as_texts(positive), as_texts(negative), every_class, source_domain, target_domain)
    pretrained = open_pretrained(start)
    dataset, description = plan(dataset, settings, goal, pretrained.history if pretrained else History(), keep=False)
    check_enough(dataset, description)
    return Summary.of(dataset, description, settings.sensitivity)


def distill(
    teacher: PathLike,
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    sensitivity: float | None = None,
    overwrite: bool = False,
) -> Run:
    """Distil another student from a trained teacher, or a copy for int8 from any student.

    The copy learns under int8 rounding to answer as that student does, and needs no labels. `export` of its run writes
    the copy, and holds the files to the student.

    Args:
        teacher: A teacher's checkpoint or its run's folder; or a student's checkpoint.
        data: One or several data sets, with a teacher's concept scores in at least one.
        out: The new run's folder.
        recipe: "mobile", "paper" or a TOML file. By default, that of the teacher's run.
        relabel, sensitivity, overwrite: As for `train`.
        unrelated_groups: As for `evaluate`.

    Returns:
        The student's path, its threshold, and its metrics on the validation photos.

    Raises:
        InputError: The data lacks the teacher's concepts or cannot be used, or `out` holds another run.
        CheckFailedError: The loss stopped being finite.

    Example:
        >>> api.distill("runs/first", "milk10k", "runs/lite0", recipe="lite0.toml")
    """
    from ..training import pipeline
    from ..training.run_folder import RunFolder

    only_student = (Path(teacher) / "student.safetensors").is_file() and not RunFolder(Path(teacher)).teacher.exists()
    checkpoint = open_checkpoint(teacher, "student" if only_student else "teacher")
    if checkpoint.description.role == "student":
        from ..training.int8_copy import train_int8_copy

        if sensitivity is not None:
            raise InputError("a copy for int8 keeps its model's threshold, so leave out --sensitivity")
        photos = open_data(data, unrelated_groups=unrelated_groups, labelled=False)
        return train_int8_copy(
            checkpoint, photos, RunFolder(Path(out)), open_recipe(recipe or "mobile", None), overwrite
        )
    beside = RunFolder(checkpoint.path.parent).recipe
    settings = open_recipe(recipe or (beside if beside.is_file() else "mobile"), sensitivity)
    dataset = open_data(data, relabel, unrelated_groups)
    return pipeline.distill(checkpoint, dataset, RunFolder(Path(out)), settings, overwrite)


def pretrain(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: PathLike = "mobile",
    model: PathLike | None = None,
    overwrite: bool = False,
) -> Pretrained:
    """Pre-train a backbone by contrastive learning, on the training split alone. It needs no labels.

    Args:
        data: One or several data sets.
        out: The run's folder, which `train` and `tune` then take as `start`.
        recipe: "mobile", "paper" or a TOML file. Its student's backbone is the one that is pre-trained.
        model: A checkpoint whose backbone to pre-train instead.
        overwrite: Replace a finished run in `out`.

    Returns:
        The backbone's file, identity and weights.

    Raises:
        InputError: The data cannot be used, or `out` holds another run.
        CheckFailedError: The loss stopped being finite.

    Example:
        >>> api.pretrain("photos/", "runs/pre")
        >>> api.train("lesions.csv", "runs/mine", start="runs/pre")
    """
    from ..training.pretraining import pretrain
    from ..training.run_folder import RunFolder

    checkpoint = open_checkpoint(model) if model else None
    return pretrain(open_data(data), RunFolder(Path(out)), open_recipe(recipe, None), checkpoint, overwrite)


def concepts(
    data: PathLike,
    out: PathLike,
    *,
    scorer: PathLike = "starter",
    concepts: PathLike | None = None,
    overwrite: bool = False,
) -> Scored:
    """Write a data set as a table with model-labelled concept scores, for `train`. Scores that it has are kept.

    Args:
        data: A table, a folder or a public set's folder.
        out: The CSV file to write.
        scorer: "starter", "monet" (from the hub), or a folder with MONET's files.
        concepts: For MONET, a text file with one concept on each line, and commas between its synonyms.
        overwrite: Replace `out`.

    Returns:
        The concepts' names, each photo's scores, and the terms of use that come with them.

    Raises:
        InputError: The data or the scorer cannot be read, or `out` exists.
        CheckFailedError: The scorer gave something other than numbers.

    Example:
        >>> api.concepts("pad_ufes_20", "pad.csv").names
    """
    check_free(out, overwrite)
    from ..concepts.table import score
    from ..utils.files import write_atomically

    dataset = open_data(data)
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
    """Write a timm classifier as a checkpoint, once that is shown to give the same logits.

    Args:
        model: From `timm.create_model`, with default settings. It may have been reparameterised.
        out: The checkpoint to write.
        classes: Its outputs' names, in order. For one sigmoid output, the negative class and then the positive.
        positive: The classes to flag. "cancer" means every malignant one.
        size, mean, std: The input size and normalisation that it was trained with. By default, timm's.
        threshold: The score from which to flag. It is not verified until `threshold` sets one.
        data: Good photos like those that it was trained on. They need no labels. Without them the model has no
            retake check, and `calibrate` and `tune` cannot use it.
        terms: Terms of use, which every export will carry.
        overwrite: Replace `out`.

    Returns:
        The checkpoint.

    Raises:
        InputError: A checkpoint cannot rebuild this model, the classes do not fit it, or `out` exists.

    Example:
        >>> model = timm.create_model("efficientnet_lite0", num_classes=2, checkpoint_path="mine.safetensors")
        >>> api.import_classifier(model, "imported.safetensors", classes=["nevus", "melanoma"], data="photos/")
    """
    check_free(out, overwrite)
    from ..checkpoint import save_checkpoint
    from ..training.importing import as_student, learn_camera

    student = as_student(model, classes, as_texts(positive), size, mean, std, threshold, as_texts(terms))
    if data:
        student = learn_camera(student, open_data(data, labelled=False))
    return save_checkpoint(student, Path(out))
