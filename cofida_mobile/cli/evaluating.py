"""The command that measures models, and gates a release."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import api
from ..choices import DEFAULT_MARGIN, SplitChoice
from . import show
from .app import DataSets, OverwriteResults, Relabel, UnrelatedGroups, app, labels, meanings


@app.command()
def evaluate(
    data: DataSets,
    model: Annotated[
        list[Path] | None,
        Option(help="A checkpoint, a run, a .tflite or an .mlpackage; repeat it for seeds. Default: the starter."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(help="The model that is shipped. Exits 1 unless --model is no worse.")
    ] = None,
    margin: Annotated[
        float | None, Option(help=f"The largest loss of recall or specificity to accept. Default: {DEFAULT_MARGIN}.")
    ] = None,
    min_recall: Annotated[
        list[str] | None, Option(metavar="DIAGNOSIS=SHARE", help="A floor, such as melanoma=0.9; repeat it.")
    ] = None,
    changes: Annotated[Path | None, Option(help="Write the decisions that differ from the baseline's as CSV.")] = None,
    domain: Annotated[
        str | None, Option(help="Whose photos gate a release. Default: the model's target domain.")
    ] = None,
    prevalence: Annotated[float | None, Option(help="The share of positives in use, for predictive values.")] = None,
    split: Annotated[SplitChoice, Option(help="`all` leaves out lesions seen in training or validation.")] = "all",
    json: Annotated[Path | None, Option(help="Also write the metrics to this file.")] = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report to this file.")] = None,
    robustness: Annotated[bool, Option("--robustness", help="Also measure under seven degradations.")] = False,
    teacher: Annotated[Path | None, Option(help="The model's teacher or run, for four analyses in the report.")] = None,
    relabel: Relabel = None,
    unrelated_groups: UnrelatedGroups = False,
    overwrite: OverwriteResults = False,
) -> None:
    """Measure models on labelled photos, or gate a release against a baseline."""
    options: dict = {
        "split": split,
        "json": json,
        "report": report,
        "relabel": meanings(relabel),
        "unrelated_groups": unrelated_groups,
        "overwrite": overwrite,
    }
    single = len(data) == 1 and len(model or ()) <= 1
    if baseline or min_recall:
        if not single or robustness or teacher or prevalence:
            raise api.InputError("the release gate takes one model and one data set, and no other analysis")
        options |= {"margin": DEFAULT_MARGIN if margin is None else margin, "min_recall": _floors(min_recall)}
        try:
            show.release(
                api.check_release(
                    data[0],
                    model=model[0] if model else None,
                    baseline=baseline,
                    changes=changes,
                    domain=domain,
                    **options,
                )
            )
        except api.ReleaseRefusedError as error:
            show.release(error.release)
            raise
        return
    if margin is not None or changes or domain:
        raise api.InputError("--margin, --changes and --domain go with --baseline")
    options |= {"robustness": robustness, "prevalence": prevalence}
    if single:
        show.evaluation(api.evaluate(data[0], model=model[0] if model else None, teacher=teacher, **options))
    elif teacher:
        raise api.InputError("--teacher goes with one model and one data set")
    else:
        show.comparison(api.compare(data, models=model or (), **options))


def _floors(given: list[str] | None) -> dict[str, float]:
    try:
        return {name or "all": float(least) for option in labels(given) for name, _, least in [option.rpartition("=")]}
    except ValueError:
        raise api.InputError("write --min-recall as DIAGNOSIS=SHARE, such as melanoma=0.9") from None
