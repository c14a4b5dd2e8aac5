"""Using a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, UnreadablePhotosError, listing
from ..inference.locate import is_exported, locate_model
from .arguments import (
    PathLike,
    announce,
    as_paths,
    as_texts,
    check_free,
    check_sensitivity,
    open_checkpoint,
    open_data,
    result_file,
)

if TYPE_CHECKING:
    from ..checkpoint import Checkpoint
    from ..evaluation.metrics import Metrics
    from ..inference.classifier import Classifier
    from ..inference.predict import Predictions


def load_model(model: PathLike | None = None) -> Classifier:
    """Open a model, to run it on pixels of your own.

    Args:
        model: A checkpoint, a run's folder, a `.tflite` or an `.mlpackage`. By default, the starter.

    Returns:
        An object with the model's `identity` and `description`. Its `outputs(pixels)` and `probabilities(pixels)`
        take N×size×size×3 bytes of RGB. Before a long loop, `for_many_photos()` gives a quicker twin of it.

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
    write_atomically(path, (record + History.find(path, classifier.identity)).changed(complete=True).model_dump_json())
    return path
