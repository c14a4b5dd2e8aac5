"""Bringing a model to a new camera."""

from __future__ import annotations

import shlex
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
    from ..calibration.tuning.outcome import Tuned


def calibrate(
    photos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    pairs: PathLike | None = None,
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
        pairs: The same spots, shot with a camera that the model is known to work on. The photos are then compared
            with those, and the profile says how many decisions the new camera changes.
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
    from ..calibration.calibrate import save
    from ..calibration.survey import make_profile, survey
    from ..data import Sample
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
    dataset = open_data(source, labelled=False) if source else None
    if pairs:
        from ..calibration.pairs import Pairs
        from ..calibration.profile import PairAgreement

        checkpoint = open_checkpoint(model)
        description, identity = checkpoint.description, checkpoint.identity
        both = Pairs.of(open_data(photos, labelled=False), open_data(pairs, labelled=False), checkpoint.student)
        agreement = PairAgreement.of(description, checkpoint.outputs(both.old), checkpoint.outputs(both.new))
        profile, values = both.profile(description, agreement, camera, meta_domains)
    else:
        path = locate_model(model)
        description, identity = Description.parse(read_header(path), path), sha256(path)[:16]
        announce(path, identity, "its stored statistics")
        surveyed = survey([Sample(path) for path in photos_in(as_paths(photos))], description.preprocessing.size)
        profile, values = make_profile(surveyed, description, camera, meta_domains)
    profile = profile.changed(model=identity)
    save(profile, values, dataset, command_after(profile, photos, pairs, model), out, report)
    return profile


def command_after(
    profile: Profile, photos: PathLike | Sequence[PathLike], pairs: PathLike | None, model: PathLike | None
) -> str:
    """The command that follows `calibrate`, or nothing if pairs show no need to tune."""
    if profile.pairs and not profile.pairs.worth_tuning:
        return ""
    places = as_paths(photos)
    options = [*(["--pairs", pairs] if pairs else ["--unlabelled"]), *(["--model", model] if model else [])]
    line = ["cofida-mobile", "tune", places[0] if len(places) == 1 else "PHOTOS", *options, "--out", "runs/new-camera"]
    return shlex.join(map(str, line))


def tune(
    photos: PathLike,
    out: PathLike,
    *,
    pairs: PathLike | None = None,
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
    """Tune a student to a new camera, and write a report of what that did.

    With `pairs`, or with no labels, a small correction in front of the network undoes the camera. With labels,
    cross-validation chooses between changing the head alone and guided-tuning, and sets the threshold.

    Args:
        photos: The new camera's photos: a folder, or labelled data.
        out: The run's folder. The same call resumes an interrupted run.
        pairs: The same spots, shot with a camera that the model is known to work on. No labels are then read.
        model: A checkpoint or a run's folder. By default, the starter.
        profiles: From `calibrate`; several for a fleet of cameras. By default, one is measured from `photos`.
        source: The labelled data that the model was trained on. With labels, it keeps the old camera working.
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
        >>> tuned = api.tune("new-phone/", "runs/phone", pairs="old-phone/")
        >>> print(tuned.verdict(), tuned.report)
    """
    from ..calibration.profile import Profile
    from ..calibration.tuning.tune import Request, Tuner
    from ..training.run_folder import RunFolder

    if pairs and (source or profiles or positive or every_class or start or domain or sensitivity is not None):
        raise InputError("--pairs needs only the two cameras' photos. For labels, tune its result again with --model")
    checkpoint = open_checkpoint(model)
    stored = checkpoint.description.threshold.sensitivity
    settings = open_recipe(recipe, stored if sensitivity is None else sensitivity)
    tuner = Tuner(checkpoint, RunFolder(Path(out)), settings, overwrite)
    data = open_data(photos, relabel, unrelated_groups, labelled=not (unlabelled or pairs))
    if pairs:
        return tuner.to_pairs(data, open_data(pairs, labelled=False))
    request = Request(
        profiles=[Profile.load(path) for path in as_paths(profiles)],
        positive=as_texts(positive),
        negative=as_texts(negative),
        every_class=every_class,
        domain=domain,
        start=open_pretrained(start),
        new_sensitivity=sensitivity not in (None, stored),
    )
    return tuner.to_photos(data, open_data(source, relabel) if source else None, request)
