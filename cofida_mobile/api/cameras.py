"""Bringing a model to a new camera."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..inference.locate import locate_model
from .arguments import (
    PathLike,
    announce,
    as_paths,
    as_texts,
    check_free,
    open_checkpoint,
    open_data,
    open_pretrained,
    open_recipe,
)

if TYPE_CHECKING:
    from ..calibration.profile import Profile
    from ..calibration.tuning.tune import Tuned


def calibrate(
    photos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: PathLike | None = None,
    source: PathLike | None = None,
    camera: str | None = None,
    meta_domains: int = 2,
    overwrite: bool = False,
) -> Profile:
    """Measure how a camera's photos differ from those that a model learnt from.

    Args:
        photos: About 50 photos of one camera, or folders of them. They need no labels.
        out: The profile to write, a `.json` file of statistics. An HTML report is written beside it.
        model: A checkpoint or a run's folder. By default, the starter.
        source: The model's training data. Some of its photos are then put in the report.
        camera: A name for the camera. By default, its model from EXIF.
        meta_domains: How many random parts of the photos to describe, for guided-tuning.
        overwrite: Replace `out` and the report.

    Returns:
        The profile, which `tune` takes.

    Raises:
        InputError: A photo cannot be read, the model stores no statistics, or `out` exists.

    Example:
        >>> print(api.calibrate("new-phone/", "phone.json").conclusion())
    """
    from ..calibration.calibrate import calibrate
    from ..data.folders import photos_in
    from ..description import Description
    from ..utils.files import sha256
    from ..utils.header import read_header
    from ..utils.results import ResultFile

    out = Path(out)
    if out.suffix.lower() == ".html" or meta_domains < 1:
        raise InputError(f"{out}: name a .json file for the profile, and at least one meta-domain")
    check_free(out, overwrite)
    report = ResultFile(out.with_suffix(".html"), overwrite)
    path = locate_model(model)
    description = Description.parse(read_header(path), path)
    announce(path, sha256(path)[:16], "its stored statistics")
    dataset = open_data(source, labelled=False) if source else None
    return calibrate(photos_in(as_paths(photos)), description, dataset, camera, meta_domains, out, report)


def tune(
    photos: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    profiles: PathLike | Sequence[PathLike] = (),
    source: PathLike | None = None,
    recipe: PathLike = "mobile",
    positive: Sequence[str] = (),
    negative: Sequence[str] = (),
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    every_class: bool = False,
    unlabelled: bool = False,
    domain: str | None = None,
    sensitivity: float | None = None,
    start: PathLike | None = None,
    overwrite: bool = False,
) -> Tuned:
    """Tune a student to a new camera, and renew its int8 ranges, its retake check and its threshold.

    With labels or `source`, this is guided-tuning. With neither, the camera is undone in the first layers.

    Args:
        photos: The new camera's photos: a folder, or labelled data.
        out: The run's folder. The same call resumes an interrupted run.
        model: A checkpoint or a run's folder. By default, the starter.
        profiles: From `calibrate`; several for a fleet of cameras. By default, one is measured from `photos`.
        source: The labelled data that the model was trained on.
        recipe: "mobile", "paper" or a TOML file.
        positive, every_class: As for `train`, to give the model a new task. By default it keeps its own.
        negative, relabel: As for `train`.
        unrelated_groups: As for `evaluate`.
        unlabelled: Ignore any labels, such as the names of a phone's folders.
        domain: The new camera's domain, in a table that has several.
        sensitivity: The recall to set the threshold for. By default, the model's.
        start: A run of `pretrain`, to start the backbone from.
        overwrite: Replace a finished run in `out`.

    Returns:
        The tuned student's path and threshold, and its metrics before and after on photos that it did not learn from.

    Raises:
        InputError: The photos or labels cannot be used, or `out` holds another run.
        CheckFailedError: The tuned model was measured to be worse, and was not written.

    Example:
        >>> tuned = api.tune("new-phone/", "runs/phone")
        >>> print(tuned.changed, tuned.threshold)
    """
    from ..calibration.profile import Profile
    from ..calibration.tuning.tune import tune
    from ..training.run_folder import RunFolder

    checkpoint = open_checkpoint(model)
    stored = checkpoint.description.threshold.sensitivity
    return tune(
        checkpoint,
        open_data(photos, relabel, unrelated_groups, labelled=not unlabelled),
        open_data(source, relabel) if source else None,
        [Profile.load(path) for path in as_paths(profiles)],
        RunFolder(Path(out)),
        open_recipe(recipe, stored if sensitivity is None else sensitivity),
        as_texts(positive),
        as_texts(negative),
        every_class,
        domain,
        open_pretrained(start),
        overwrite,
        new_sensitivity=sensitivity not in (None, stored),
    )
