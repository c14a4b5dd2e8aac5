"""A copy of a checkpoint with its threshold set on the user's photos."""

from collections.abc import Sequence
from pathlib import Path

from ..checkpoint import Checkpoint, identity_of, save_checkpoint
from ..data import Dataset
from ..data.domains import deployed_domain
from ..data.history import History
from ..data.labels import OTHER, class_indices, lacking, positives_among
from ..data.samples import DEFAULT_DOMAIN
from ..data.splits import lesion_numbers
from ..description import Task
from ..errors import InputError
from ..evaluation.evaluate import labelled
from ..evaluation.metrics import Metrics, measure, validation_of
from ..inference.classifier import classify
from ..utils.progress import note
from .threshold import Evidence, choose_threshold


def rethreshold(
    model: Checkpoint,
    data: Dataset,
    sensitivity: float,
    positive: Sequence[str],
    domain: str | None,
    held_out: bool,
    out: Path,
) -> tuple[Checkpoint, Metrics]:
    """The new checkpoint, and its metrics on the photos that set the threshold.

    `held_out`: the user says that none of the photos trained the model, for a model that has no history here.
    """
    description, history = model.student.description, History.find(model.path, model.identity)
    if positive:
        description = description.changed(task=_flagging(model, positive))
    class_indices(data, description.task)  # a doubtful label stops here, before any photo is read
    named = domain and data.domain_named(domain)
    known = description.deployed_on if description.deployed_on in data.domains else None
    domain = named or known or deployed_domain(data, "--domain")
    data = history.recognise(data, [description.preprocessing.size])
    usable = _usable(history.with_its_splits(data), history, domain)

    classes, lesions = class_indices(usable, description.task), lesion_numbers(usable)
    probabilities = classify(model, usable.samples).probabilities
    evidence = Evidence(
        name="photos" if domain == DEFAULT_DOMAIN else f"{domain} photos",
        scores=description.task.scores(probabilities),
        classes=classes,
        lesions=lesions,
        domains=(domain,),
        unseen=history.complete or held_out,
        renamed=bool(named),
    )
    if not evidence.unseen:
        note("This model has no history here. If none of these photos trained it, say so with --held-out.")
    student = model.student.changed(
        task=description.task,
        copy_of=None,
        threshold=choose_threshold(description, evidence, sensitivity),
        protocol=description.protocol if domain == description.source_domain else "all-labels",
    )
    student = student.changed(
        validation={evidence.name: validation_of(student.description, probabilities, classes, lesions)}
    )
    (history + History.of(usable.samples, "val")).save(identity_of(student))
    return save_checkpoint(student, out), measure(student.description, probabilities, classes, lesions)


def _flagging(model: Checkpoint, positive: Sequence[str]) -> Task:
    """The same classes, of which others are flagged."""
    task = model.description.task
    flagged, cancer = positives_among(task.classes, positive)
    missing = lacking(task.classes, positive)
    if missing or len(flagged) == len(task.classes) or (cancer and not task.cancer and OTHER in task.classes):
        raise InputError(
            f"{model.path}: cannot tell {' or '.join(missing or positive)} from the rest with its classes, "
            f"{', '.join(task.classes)}. `train` and `tune` can give a model other classes"
        )
    return task.changed(positive=flagged, cancer=cancer)


def _usable(data: Dataset, history: History, domain: str) -> Dataset:
    """Scores on training photos are too confident, and test photos are for testing."""
    uses = zip(data.samples, history.uses(data), strict=True)
    usable = data.having(s for s, use in uses if use != "train" and s.split != "test" and s.domain == domain)
    if not usable.samples:
        raise InputError(f"{data.origin}: has only training and test photos; a threshold needs others")
    if left_out := len(data.samples) - len(usable.samples):
        note(f"Left out {left_out} photos: the model's training photos, the test split and other domains.")
    return labelled(usable)[0]
