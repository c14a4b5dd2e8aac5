"""The commands that bring a model to a new camera."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import api
from ..api.cameras import command_after
from . import show
from .app import (
    EveryClass,
    Model,
    Negative,
    Overwrite,
    Positive,
    RecipeName,
    Relabel,
    RunOut,
    Start,
    UnrelatedGroups,
    app,
    labels,
    meanings,
)

Pairs = Annotated[Path | None, Option(metavar="OLD", help="The same spots, shot with a camera that you trust.")]


@app.command()
def calibrate(
    photos: Annotated[list[Path], Argument(help="One camera's photos, or folders of them.")],
    out: Annotated[Path, Option(help="The profile, a .json file. Its report is written beside it.")],
    pairs: Pairs = None,
    model: Model = None,
    source: Annotated[Path | None, Option(help="Training data: some of its photos are put in the report.")] = None,
    camera: Annotated[str | None, Option(help="A name for the camera. Default: its model, from EXIF.")] = None,
    meta_domains: Annotated[int, Option(help="How many random parts of the photos to describe.")] = 2,
    overwrite: Overwrite = False,
) -> None:
    """Measure how a camera's photos differ from the model's."""
    profile = api.calibrate(
        photos,
        out,
        pairs=pairs,
        model=model,
        source=source,
        camera=camera,
        meta_domains=meta_domains,
        overwrite=overwrite,
    )
    show.profile(profile, out, command_after(profile, photos, pairs, model))


@app.command()
def tune(
    photos: Annotated[Path, Argument(help="The new camera's photos: a folder, or labelled data.")],
    out: RunOut,
    pairs: Pairs = None,
    model: Model = None,
    profile: Annotated[
        list[Path] | None, Option(help="From `calibrate`; repeat it for a fleet. Default: measured here.")
    ] = None,
    source: Annotated[Path | None, Option(help="The labelled data that the model was trained on.")] = None,
    recipe: RecipeName = "mobile",
    positive: Positive = None,
    negative: Negative = None,
    relabel: Relabel = None,
    unrelated_groups: UnrelatedGroups = False,
    every_class: EveryClass = False,
    unlabelled: Annotated[bool, Option("--unlabelled", help="Ignore labels, such as a phone's folder names.")] = False,
    domain: Annotated[str | None, Option(help="The new camera's domain, in a table that has several.")] = None,
    sensitivity: Annotated[
        float | None, Option(help="The recall to set the threshold for. Default: the model's.")
    ] = None,
    start: Start = None,
    overwrite: Overwrite = False,
) -> None:
    """Tune a student to a new camera, from pairs, from labels, or from its photos alone."""
    tuned = api.tune(
        photos,
        out,
        pairs=pairs,
        model=model,
        profiles=profile or (),
        source=source,
        recipe=recipe,
        positive=labels(positive),
        negative=labels(negative),
        relabel=meanings(relabel),
        unrelated_groups=unrelated_groups,
        every_class=every_class,
        unlabelled=unlabelled,
        domain=domain,
        sensitivity=sensitivity,
        start=start,
        overwrite=overwrite,
    )
    show.tuned(tuned)
