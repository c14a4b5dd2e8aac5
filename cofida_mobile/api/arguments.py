"""Checking and opening what the public functions are given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ..errors import InputError
from ..inference.locate import is_exported, locate_model, name_of

if TYPE_CHECKING:
    from ..checkpoint import Checkpoint
    from ..data import Dataset
    from ..recipe import Recipe
    from ..training.pretraining import Pretrained
    from ..utils.results import ResultFile

PathLike = Path | str


def as_paths(places: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(place) for place in ([places] if isinstance(places, Path | str) else places)]


def as_texts(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


def open_data(
    data: PathLike | Sequence[PathLike],
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
    labelled: bool = True,
) -> Dataset:
    from ..data import read_data

    if not (paths := as_paths(data)):
        raise InputError("no data was given")
    return read_data(paths, labelled, relabel, unrelated_groups)


def open_pretrained(start: PathLike | None) -> Pretrained | None:
    from ..training.pretraining import Pretrained

    return Pretrained.load(locate_model(start, "backbone")) if start else None


def open_checkpoint(model: PathLike | None, role: str = "student") -> Checkpoint:
    path = locate_model(model, role)
    if is_exported(path):
        raise InputError(f"{path}: this needs a checkpoint, such as the reference.safetensors beside it")
    from ..checkpoint import load_checkpoint

    checkpoint = load_checkpoint(path)
    announce(path, checkpoint.identity, "PyTorch")
    return checkpoint


def announce(path: Path, identity: str, runtime: str) -> None:
    from ..utils.progress import note

    note(f"Model: {name_of(path, identity)}, by {runtime}")


def open_recipe(recipe: PathLike, sensitivity: float | None) -> Recipe:
    from ..recipe import load_recipe

    if sensitivity is None:
        return load_recipe(recipe)
    check_sensitivity(sensitivity)
    return load_recipe(recipe).model_copy(update={"sensitivity": sensitivity})


def check_sensitivity(sensitivity: float) -> None:
    if not 0 < sensitivity <= 1:
        raise InputError(f"the sensitivity is {sensitivity:g}; give a fraction above 0 and up to 1, such as 0.9")


def result_file(
    path: PathLike | None, overwrite: bool, *inputs: PathLike | Sequence[PathLike] | None
) -> ResultFile | None:
    from ..utils.results import ResultFile

    places = [place for given in inputs if given for place in as_paths(given)]
    return ResultFile(Path(path), overwrite, places) if path else None


def check_free(out: PathLike, overwrite: bool) -> None:
    if Path(out).exists() and not overwrite:
        raise InputError(f"{out}: already exists; choose another --out, or add --overwrite")


def check_choice(value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{value!r} is not one of {', '.join(get_args(choices))}")
