"""Using and measuring a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ..choices import SplitChoice
from ..errors import InputError
from ..inference.locate import is_exported, locate_model
from .arguments import (
    PathLike,
    announce,
    as_paths,
    check_choice,
    check_free,
    check_result_file,
    check_sensitivity,
    open_checkpoint,
)

if TYPE_CHECKING:
    from ..checkpoint import Checkpoint
    from ..data import Dataset
    from ..evaluation.analyses import Analyses
    from ..evaluation.comparison import Comparison
    from ..evaluation.evaluate import Evaluation
    from ..evaluation.metrics import Metrics
    from ..inference.classifier import Classifier
    from ..inference.predict import Predictions


def load_model(model: PathLike | None = None) -> Classifier:
    """A checkpoint, a run, a `.tflite` or an `.mlpackage`; by default, the starter student."""
    path = locate_model(model)
    if not is_exported(path):
        return open_checkpoint(path)
    from ..export.exported import load_exported

    exported = load_exported(path)
    announce(path, exported.identity, exported.runtime.title)
    return exported


def predict(
    photos: PathLike | Sequence[PathLike], *, model: PathLike | None = None, csv: PathLike | None = None
) -> Predictions:
    """Classify photos, and the photos in folders and tables."""
    from ..inference.predict import predict
    from ..utils.files import write_atomically

    check_result_file(csv, ".csv")
    predictions = predict(load_model(model), as_paths(photos))
    if csv:
        write_atomically(Path(csv), predictions.to_csv())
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
) -> Evaluation:
    """Metrics for each domain and skin tone, leaving out the lesions that trained the model or set its threshold.

    With the model's `teacher`, the report also shows what the two have learnt from the concepts.
    """
    from ..evaluation.comparison import compare
    from ..evaluation.evaluate import labelled, unseen

    if teacher and not report:
        raise InputError("the analyses of a teacher are plots: add --report")
    (classifier,), (dataset,) = _open_for_evaluation([model], [data], split, json, report)
    analyses = None
    if teacher:
        from ..evaluation.analyses import analyse
        from ..utils.progress import silenced

        with silenced():  # the evaluation itself says the same
            student, photos = open_checkpoint(model).student, labelled(unseen(classifier, dataset, split)[0])[0]
        analyses = analyse(student, open_checkpoint(teacher, "teacher").teacher, photos)
    comparison = compare([classifier], [dataset], split, robustness)
    _write_results(comparison.evaluations[0], json, comparison, report, analyses)
    return comparison.evaluations[0]


def compare(
    data: PathLike | Sequence[PathLike],
    *,
    models: PathLike | Sequence[PathLike] = (),
    split: SplitChoice = "all",
    json: PathLike | None = None,
    report: PathLike | None = None,
    robustness: bool = False,
) -> Comparison:
    """`evaluate` for each model on each data set, with the mean and deviation over the models."""
    from ..evaluation.comparison import compare

    classifiers, sets = _open_for_evaluation(as_paths(models) or [None], as_paths(data), split, json, report)
    comparison = compare(classifiers, sets, split, robustness)
    _write_results(comparison, json, comparison, report)
    return comparison


def _open_for_evaluation(
    models: Sequence[PathLike | None],
    data: Sequence[PathLike],
    split: SplitChoice,
    json: PathLike | None,
    report: PathLike | None,
) -> tuple[list[Classifier], list[Dataset]]:
    from ..data import read_data

    check_choice(split, SplitChoice)
    check_result_file(json, ".json")
    check_result_file(report, ".html")
    sets = [read_data(Path(place)) for place in data]
    return [load_model(model) for model in models], sets


def _write_results(
    metrics: Evaluation | Comparison,
    json: PathLike | None,
    comparison: Comparison,
    report: PathLike | None,
    analyses: Analyses | None = None,
) -> None:
    from ..utils.files import write_atomically, write_json

    if json:
        write_json(Path(json), asdict(metrics))
    if report:
        from ..evaluation.report import render

        write_atomically(Path(report), render(comparison, analyses))


def threshold(
    data: PathLike,
    sensitivity: float,
    out: PathLike,
    *,
    model: PathLike | None = None,
    domain: str | None = None,
    held_out: bool = False,
    overwrite: bool = False,
) -> tuple[Checkpoint, Metrics]:
    """Copy a checkpoint with a new threshold. Returns it, with its metrics on the photos that set it."""
    check_sensitivity(sensitivity)
    check_free(out, overwrite)
    from ..data import read_data
    from ..decision.rethreshold import rethreshold

    return rethreshold(open_checkpoint(model), read_data(Path(data)), sensitivity, domain, held_out, Path(out))
