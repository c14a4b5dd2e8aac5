"""Using and measuring a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ..choices import SplitChoice
from ..errors import InputError, UnreadablePhotosError, listing
from ..inference.locate import is_exported, locate_model
from .arguments import (
    PathLike,
    announce,
    as_paths,
    as_texts,
    check_choice,
    check_free,
    check_sensitivity,
    open_checkpoint,
    open_data,
    result_file,
)

if TYPE_CHECKING:
    from ..checkpoint import Checkpoint
    from ..evaluation.analyses import Analyses
    from ..evaluation.comparison import Comparison
    from ..evaluation.evaluate import Evaluation
    from ..evaluation.metrics import Metrics
    from ..inference.classifier import Classifier
    from ..inference.predict import Predictions
    from ..utils.results import ResultFile


def load_model(model: PathLike | None = None) -> Classifier:
    """Open a model, to run it on pixels of your own.

    Args:
        model: A checkpoint, a run's folder, a `.tflite` or an `.mlpackage`. By default, the starter.

    Returns:
        An object with the model's `identity` and `description`. Its `outputs(pixels)` and `probabilities(pixels)`
        take N×size×size×3 bytes of RGB.

    Raises:
        InputError: The file is missing, damaged, or of a newer release.

    Example:
        >>> model = api.load_model("exported/model.tflite")
        >>> flagged = model.description.flags(model.probabilities(pixels))
    """
    path = locate_model(model)
    if not is_exported(path):
        return open_checkpoint(path)
    from ..export.exported import load_exported

    exported = load_exported(path)
    announce(path, exported.identity, exported.runtime.title)
    return exported


def predict(
    photos: PathLike | Sequence[PathLike],
    *,
    model: PathLike | None = None,
    csv: PathLike | None = None,
    overwrite: bool = False,
) -> Predictions:
    """Decide for each photo: retake, flagged or not flagged.

    Args:
        photos: Photos, folders of them, or tables that list them.
        model: As for `load_model`.
        csv: A file to write the predictions to.
        overwrite: Replace `csv` even if it is not an unchanged earlier result.

    Returns:
        The threshold, and each photo's decision, score and probabilities.

    Raises:
        UnreadablePhotosError: Some photos cannot be read. The others are in its `predictions`, and in `csv`.
        InputError: No photo, or the model, can be read; or `csv` holds something else.

    Example:
        >>> for photo in api.predict("photos/").photos:
        ...     print(photo.path, photo.decision)
    """
    from ..inference.predict import UNREADABLE, predict

    table = result_file(csv, overwrite, photos, model)
    predictions, problems = predict(load_model(model), as_paths(photos))
    if table:
        table.write(predictions.to_csv())
    if problems:
        raise UnreadablePhotosError(listing(UNREADABLE, problems), predictions)
    return predictions


def evaluate(
    data: PathLike,
    *,
    model: PathLike | None = None,
    split: SplitChoice = "all",
    json: PathLike | None = None,
    report: PathLike | None = None,
    robustness: bool = False,
    teacher: PathLike | None = None,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    overwrite: bool = False,
) -> Evaluation:
    """Measure a model on labelled photos. Lesions and patients that trained it or set its threshold are left out.

    Args:
        data: A table, a folder of class subfolders, or a public set's folder.
        model: As for `load_model`.
        split: "all", or one part of the data: "train", "val" or "test".
        json, report: Files to write the metrics and an HTML page to.
        robustness: Also measure under blur, noise and poor light.
        teacher: The model's teacher. The report then shows what the two have learnt from the concepts.
        relabel: What a label means, as for `train`.
        unrelated_groups: The data's patient numbers only happen to equal those of the model's training data.
        overwrite: Replace `json` and `report` even if they are not unchanged earlier results.

    Returns:
        The metrics by domain, diagnosis and skin tone, with intervals.

    Raises:
        InputError: A row, photo or label cannot be used, or the model has seen every lesion.

    Example:
        >>> print(api.evaluate("milk10k", split="test").domains["clinical"].shown("auroc"))
    """
    from ..evaluation.comparison import compare
    from ..evaluation.evaluate import labelled, unseen

    if teacher and not report:
        raise InputError("the analyses of a teacher are plots: add --report")
    check_choice(split, SplitChoice)
    files = [result_file(path, overwrite, data, model) for path in (json, report)]
    dataset, classifier = open_data(data, relabel, unrelated_groups), load_model(model)
    analyses = None
    if teacher:
        from ..evaluation.analyses import analyse
        from ..utils.progress import silenced

        with silenced():  # the evaluation itself says the same
            student, photos = open_checkpoint(model).student, labelled(unseen(classifier, dataset, split)[0])[0]
        analyses = analyse(student, open_checkpoint(teacher, "teacher").teacher, photos)
    comparison = compare([classifier], [dataset], split, robustness)
    _write_results(files, comparison.evaluations[0], comparison, analyses)
    return comparison.evaluations[0]


def compare(
    data: PathLike | Sequence[PathLike],
    *,
    models: PathLike | Sequence[PathLike] = (),
    split: SplitChoice = "all",
    json: PathLike | None = None,
    report: PathLike | None = None,
    robustness: bool = False,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    overwrite: bool = False,
) -> Comparison:
    """Evaluate each of several models on each of several data sets.

    Args:
        data: One or several data sets.
        models: Models that flag the same thing, such as one recipe's seeds. By default, the starter.
        split, json, report, robustness, relabel, unrelated_groups, overwrite: As for `evaluate`.

    Returns:
        Each evaluation, and the mean and deviation over the models.

    Raises:
        InputError: As for `evaluate`, or the models flag different things.

    Example:
        >>> api.compare(["milk10k", "pad_ufes_20"], models=["runs/0", "runs/1"], report="seeds.html")
    """
    from ..evaluation.comparison import compare

    check_choice(split, SplitChoice)
    files = [result_file(path, overwrite, data, models) for path in (json, report)]
    sets = [open_data(place, relabel, unrelated_groups) for place in as_paths(data)]
    comparison = compare([*map(load_model, as_paths(models))] or [load_model()], sets, split, robustness)
    _write_results(files, comparison, comparison)
    return comparison


def _write_results(
    files: Sequence[ResultFile | None],
    metrics: Evaluation | Comparison,
    comparison: Comparison,
    analyses: Analyses | None = None,
) -> None:
    from ..utils.files import as_json

    json, report = files
    if json:
        json.write(as_json(asdict(metrics)))
    if report:
        from ..evaluation.report import render

        report.write(render(comparison, analyses))


def threshold(
    data: PathLike,
    sensitivity: float | None,
    out: PathLike,
    *,
    model: PathLike | None = None,
    positive: Sequence[str] = (),
    domain: str | None = None,
    held_out: bool = False,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    overwrite: bool = False,
) -> tuple[Checkpoint, Metrics]:
    """Copy a checkpoint, with its threshold set on labelled photos. Training and test photos are left out.

    Args:
        data: A table, a folder of class subfolders, or a public set's folder.
        sensitivity: The recall to reach, such as 0.95. None keeps the model's, or else means 0.9.
        out: The checkpoint to write.
        model: A checkpoint or a run's folder. By default, the starter.
        positive: Flag these of its classes, in place of those that it flags now.
        domain: Whose photos to use. By default, those of the domain that the model is for.
        held_out: For a model whose training photos are unknown here: none of these photos trained it.
        relabel, unrelated_groups: As for `evaluate`.
        overwrite: Replace `out`.

    Returns:
        The new checkpoint, and its metrics on the photos that set the threshold.

    Raises:
        InputError: The data has no usable positive photo, the model lacks such a class, or `out` exists.

    Example:
        >>> model, _ = api.threshold("milk10k", 0.9, "melanoma.safetensors", positive=["melanoma"])
        >>> print(model.description.threshold)
    """
    if sensitivity is not None:
        check_sensitivity(sensitivity)
    check_free(out, overwrite)
    from ..decision.rethreshold import rethreshold
    from ..decision.threshold import DEFAULT_SENSITIVITY

    checkpoint, dataset = open_checkpoint(model), open_data(data, relabel, unrelated_groups)
    wanted = sensitivity or checkpoint.description.threshold.sensitivity or DEFAULT_SENSITIVITY
    return rethreshold(checkpoint, dataset, wanted, as_texts(positive), domain, held_out, Path(out))


def history(model: PathLike, *, out: PathLike | None = None) -> Path:
    """Write the record of the photos that a model has seen, so that it can travel with the model.

    Where it lies beside the model, `evaluate` and `threshold` leave those photos out on any machine. It holds hashes
    and fingerprints, and no name. Whoever has a photo can test whether it is among them, so do not publish it.

    Args:
        model: As for `load_model`.
        out: The folder to write to. By default, the model's.

    Returns:
        The file, `history-IDENTITY.json`.

    Raises:
        InputError: This machine has no such record.

    Example:
        >>> api.history("exported/model.tflite")
    """
    from ..data.history import History, file_name
    from ..utils.files import write_atomically

    classifier = load_model(model)
    if not (record := History.find(classifier.path, classifier.identity)).complete:
        raise InputError(f"{classifier.path}: its training photos are unknown here; run this where it was trained")
    path = Path(out or classifier.path.parent, file_name(classifier.identity))
    write_atomically(path, (record + History.find(path, classifier.identity).changed(complete=True)).model_dump_json())
    return path
