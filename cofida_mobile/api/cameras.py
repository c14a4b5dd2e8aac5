"""Bringing a model to a new camera."""

from __future__ import annotations

from collections.abc import Sequence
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
    check_result_file,
    open_checkpoint,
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
    """Write a camera's profile to `out`, and a report beside it. With `source`, the report shows source photos."""
    from ..calibration.calibrate import calibrate
    from ..data import read_data
    from ..data.folders import photos_in
    from ..description import Description
    from ..utils.files import sha256
    from ..utils.header import read_header

    out = Path(out)
    if out.suffix.lower() == ".html" or meta_domains < 1:
        raise InputError(f"{out}: name a .json file for the profile, and at least one meta-domain")
    check_free(out, overwrite)
    if not overwrite:
        check_result_file(out.with_suffix(".html"), ".html")
    path = locate_model(model)
    description = Description.parse(read_header(path), path)
    announce(path, sha256(path)[:16], "its stored statistics")
    dataset = read_data(Path(source)) if source else None
    return calibrate(photos_in(as_paths(photos)), description, dataset, camera, meta_domains, out)


def tune(
    photos: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    profiles: PathLike | Sequence[PathLike] = (),
    source: PathLike | None = None,
    recipe: PathLike = "mobile",
    positive: Sequence[str] = (),
    every_class: bool = False,
    unlabelled: bool = False,
    domain: str | None = None,
    sensitivity: float | None = None,
    start: PathLike | None = None,
    overwrite: bool = False,
) -> Tuned:
    """Tune a student to a new camera's photos. A model that is measured to be worse is not written."""
    from ..calibration.profile import Profile
    from ..calibration.tuning.tune import tune
    from ..data import read_data
    from ..training.run_folder import RunFolder

    checkpoint = open_checkpoint(model)
    stored = checkpoint.description.threshold.sensitivity
    return tune(
        checkpoint,
        read_data(Path(photos), labelled=not unlabelled),
        read_data(Path(source)) if source else None,
        [Profile.load(path) for path in as_paths(profiles)],
        RunFolder(Path(out)),
        open_recipe(recipe, stored if sensitivity is None else sensitivity),
        as_texts(positive),
        every_class,
        domain,
        open_pretrained(start),
        overwrite,
        new_sensitivity=sensitivity not in (None, stored),
    )
