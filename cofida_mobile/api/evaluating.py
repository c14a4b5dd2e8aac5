"""Measuring models, and deciding whether one may be released."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..choices import DEFAULT_MARGIN, SplitChoice
from ..errors import InputError, ReleaseRefusedError, listing
from .arguments import PathLike, as_paths, check_choice, open_checkpoint, open_data, result_file
from .using import load_model

if TYPE_CHECKING:
    from ..evaluation.analyses import Analyses
    from ..evaluation.comparison import Comparison
    from ..evaluation.evaluate import Evaluation
    from ..evaluation.release import Release
    from ..utils.results import ResultFile


def evaluate(
    data: PathLike,
    *,
    model: PathLike | None = None,
    split: SplitChoice = "all",
    json: PathLike | None = None,
    report: PathLike | None = None,
    robustness: bool = False,
    prevalence: float | None = None,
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
        robustness: Also measure under blur, noise, poor light, distance and poor framing.
        prevalence: The share of positives where the model will be used, to give predictive values for.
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
    from ..evaluation.evaluate import Chosen

    if teacher and not report:
        raise InputError("the analyses of a teacher are plots: add --report")
    check_choice(split, SplitChoice)
    _check_share("the prevalence", prevalence)
    files = [result_file(path, overwrite, data, model) for path in (json, report)]
    dataset, classifier = open_data(data, relabel, unrelated_groups), load_model(model)
    analyses = None
    if teacher:
        from ..evaluation.analyses import analyse
        from ..utils.progress import silenced

        with silenced():  # the evaluation itself says the same
            student, photos = open_checkpoint(model).student, Chosen.of([classifier], dataset, split).data
        analyses = analyse(student, open_checkpoint(teacher, "teacher").teacher, photos)
    comparison = compare([classifier], [dataset], split, robustness, prevalence)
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
    prevalence: float | None = None,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    overwrite: bool = False,
) -> Comparison:
    """Evaluate several models on each of several data sets, on the photos that none of them has seen.

    Args:
        data: One or several data sets.
        models: Models that flag the same thing, such as one recipe's seeds. By default, the starter.
        split, json, report, robustness, prevalence, relabel, unrelated_groups, overwrite: As for `evaluate`.

    Returns:
        Each evaluation, and for seeds of one recipe their mean and deviation.

    Raises:
        InputError: As for `evaluate`, or the models flag different things.

    Example:
        >>> api.compare(["milk10k", "pad_ufes_20"], models=["runs/0", "runs/1"], report="seeds.html")
    """
    from ..evaluation.comparison import compare

    check_choice(split, SplitChoice)
    _check_share("the prevalence", prevalence)
    files = [result_file(path, overwrite, data, models) for path in (json, report)]
    sets = [open_data(place, relabel, unrelated_groups) for place in as_paths(data)]
    comparison = compare([*map(load_model, as_paths(models))] or [load_model()], sets, split, robustness, prevalence)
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
        json.write(as_json(metrics))
    if report:
        from ..evaluation.report import render

        report.write(render(comparison, analyses))


def check_release(
    data: PathLike,
    *,
    model: PathLike | None = None,
    baseline: PathLike | None = None,
    margin: float = DEFAULT_MARGIN,
    min_recall: Mapping[str, float] | None = None,
    split: SplitChoice = "all",
    domain: str | None = None,
    json: PathLike | None = None,
    report: PathLike | None = None,
    changes: PathLike | None = None,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    overwrite: bool = False,
) -> Release:
    """Decide whether a model may replace another, on labelled photos that neither has seen: `evaluate --baseline`.

    Args:
        data: A table, a folder of class subfolders, or a public set's folder.
        model, baseline: The candidate and the model that is shipped, as for `load_model`. Their classes may differ.
        margin: The largest loss of recall or specificity that is accepted. For AUROC it is half as large.
        min_recall: Floors for the candidate, such as {"melanoma": 0.9}. "all" means all positives together.
        domain: Whose photos to use. By default, those of the domain that the candidate is for.
        changes: A CSV file to write the photos whose decision changed to.
        split, json, report, relabel, unrelated_groups, overwrite: As for `evaluate`.

    Returns:
        The paired differences and the floors, if all passed.

    Raises:
        ReleaseRefusedError: The candidate is worse, misses a floor, or has too few cases to tell. The files are
            written all the same, and its `release` holds the measurements.
        InputError: As for `evaluate`.

    Example:
        >>> api.check_release("held-out.csv", model="runs/new", baseline="starter", min_recall={"melanoma": 0.8})
    """
    from ..evaluation import release as gate
    from ..reporting.pages import render_page
    from ..utils.files import as_json

    check_choice(split, SplitChoice)
    if not (baseline or (min_recall and not changes)):
        raise InputError("name the model to compare with, as --baseline")
    for name, value in {"the margin": margin, **(min_recall or {})}.items():
        _check_share(name, value)
    files = [result_file(path, overwrite, data, model, baseline) for path in (json, report, changes)]
    dataset, candidate = open_data(data, relabel, unrelated_groups), load_model(model)
    shipped = load_model(baseline) if baseline else None
    release, table = gate.check_release(candidate, shipped, dataset, split, domain, margin, min_recall or {})
    page = render_page(Path(gate.__file__).with_suffix(".html"), release=release)
    for file, content in zip(files, (as_json(release), page, table), strict=True):
        if file:
            file.write(content)
    if release.verdict != "pass":
        heading = "the model may not be released" if release.verdict == "fail" else "there are too few cases to tell"
        raise ReleaseRefusedError(listing(heading, release.reasons()), release)
    return release


def _check_share(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < 1:
        raise InputError(f"{name} is {value:g}; give a fraction between 0 and 1, such as 0.05")
