"""The commands that make, use and measure a model. Each calls one function of `api`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import api
from ..choices import Protocol
from . import show
from .app import (
    AnyModel,
    Data,
    DataSets,
    EveryClass,
    Model,
    Negative,
    Overwrite,
    OverwriteResults,
    Positive,
    RecipeName,
    Relabel,
    RunOut,
    Sensitivity,
    Start,
    UnrelatedGroups,
    app,
    labels,
    meanings,
)


@app.command()
def train(
    data: DataSets,
    out: Annotated[Path | None, Option(help="The run's folder. Repeat the command to resume it.")] = None,
    check: Annotated[bool, Option("--check", help="Read and count the data, and train nothing.")] = False,
    recipe: RecipeName = "mobile",
    protocol: Annotated[Protocol, Option(help="Whether the target domain's labels may be used.")] = "all-labels",
    positive: Positive = None,
    negative: Negative = None,
    relabel: Relabel = None,
    every_class: EveryClass = False,
    sensitivity: Sensitivity = None,
    source_domain: Annotated[str | None, Option(help="The labelled domain. Default: dermoscopic.")] = None,
    target_domain: Annotated[str | None, Option(help="The domain to deploy on. Default: clinical.")] = None,
    start: Start = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a concept-guided teacher, then an image-only student. By default it flags melanoma."""
    options: dict = {
        "recipe": recipe,
        "protocol": protocol,
        "positive": labels(positive) or ["melanoma"],
        "negative": labels(negative),
        "relabel": meanings(relabel),
        "every_class": every_class,
        "sensitivity": sensitivity,
        "source_domain": source_domain,
        "target_domain": target_domain,
        "start": start,
    }
    if check:
        show.summary(api.check_data(data, **options))
    elif out:
        show.run(api.train(data, out, overwrite=overwrite, **options))
    else:
        raise api.InputError("name the run's folder with --out, or only look at the data with --check")


@app.command()
def distill(
    teacher: Annotated[Path, Argument(help="A teacher's checkpoint or its run's folder; or a student's.")],
    data: DataSets,
    out: RunOut,
    recipe: Annotated[str | None, Option(help="mobile, paper or a TOML file. Default: the teacher's.")] = None,
    relabel: Relabel = None,
    unrelated_groups: UnrelatedGroups = False,
    sensitivity: Sensitivity = None,
    overwrite: Overwrite = False,
) -> None:
    """Distil another student from a teacher, or a copy for int8 from a student."""
    run = api.distill(
        teacher,
        data,
        out,
        recipe=recipe,
        relabel=meanings(relabel),
        unrelated_groups=unrelated_groups,
        sensitivity=sensitivity,
        overwrite=overwrite,
    )
    show.run(run)


@app.command()
def pretrain(
    data: DataSets,
    out: RunOut,
    recipe: RecipeName = "mobile",
    model: Annotated[Path | None, Option(help="Start from this checkpoint's backbone, not the recipe's.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Pre-train a backbone on photos alone, for --start of `train` and `tune`."""
    result = api.pretrain(data, out, recipe=recipe, model=model, overwrite=overwrite)
    print(f"Wrote {result.path} ({result.identity}), a pre-trained {result.backbone}")


@app.command()
def concepts(
    data: Data,
    out: Annotated[Path, Option(help="The table to write, a .csv file that `train` reads.")],
    scorer: Annotated[str, Option(help="starter, monet (from the hub), or a folder with MONET's files.")] = "starter",
    concepts: Annotated[
        Path | None, Option(help="For MONET: a text file with a concept on each line. Default: MILK10k's seven.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score photos for concepts such as pigment and ulceration, for the teacher."""
    show.scored(api.concepts(data, out, scorer=scorer, concepts=concepts, overwrite=overwrite))


@app.command()
def predict(
    photos: Annotated[list[Path], Argument(help="Photos, folders of them, or tables.")],
    model: AnyModel = None,
    csv: Annotated[Path | None, Option(help="Write the predictions to this file.")] = None,
    overwrite: OverwriteResults = False,
) -> None:
    """Decide for each photo: retake, flagged or not flagged."""
    try:
        show.predictions(api.predict(photos, model=model, csv=csv, overwrite=overwrite), csv)
    except api.UnreadablePhotosError as error:
        show.predictions(error.predictions, csv)
        raise


@app.command()
def threshold(
    data: Data,
    out: Annotated[Path, Option(help="The new checkpoint.")],
    sensitivity: Annotated[float | None, Option(help="The recall to reach. Default: the model's, or 0.9.")] = None,
    model: Model = None,
    positive: Positive = None,
    domain: Annotated[str | None, Option(help="Whose photos to use. Default: the model's target domain.")] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="For a model without a history: none of these photos trained it.")
    ] = False,
    relabel: Relabel = None,
    unrelated_groups: UnrelatedGroups = False,
    overwrite: Overwrite = False,
) -> None:
    """Copy a checkpoint with its threshold set for a sensitivity, or for other positive classes."""
    checkpoint, metrics = api.threshold(
        data,
        sensitivity,
        out,
        model=model,
        positive=labels(positive),
        domain=domain,
        held_out=held_out,
        relabel=meanings(relabel),
        unrelated_groups=unrelated_groups,
        overwrite=overwrite,
    )
    show.threshold(checkpoint, metrics)


@app.command()
def history(
    model: Annotated[Path, Argument(help="A checkpoint, a run's folder, a .tflite or an .mlpackage.")],
    out: Annotated[Path | None, Option(help="The folder to write to. Default: the model's.")] = None,
) -> None:
    """Write the record of the photos that a model has seen, for `evaluate` on another machine."""
    print(f"Wrote {api.history(model, out=out)}. Keep it beside the model, and do not publish it.")
