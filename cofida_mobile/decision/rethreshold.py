"""A copy of a checkpoint with its threshold set on the user's photos."""

from pathlib import Path

import numpy as np

from ..checkpoint import Checkpoint, identity_of, save_checkpoint
from ..data import Dataset
from ..data.history import History
from ..data.labels import class_indices
from ..data.samples import DEFAULT_DOMAIN
from ..data.splits import lesion_numbers
from ..errors import InputError
from ..evaluation.evaluate import labelled
from ..evaluation.metrics import Metrics, measure
from ..inference.classifier import classify
from ..utils.progress import note
from .threshold import choose_threshold


def rethreshold(
    model: Checkpoint, data: Dataset, sensitivity: float, domain: str | None, out: Path
) -> tuple[Checkpoint, Metrics]:
    """The new checkpoint, and its metrics on the photos that set the threshold."""
    student, description = model.student, model.description
    history = History.find(model.path, model.identity)
    data = history.with_its_splits(data)
    if not history.complete:
        note("Which photos trained this model is unknown here; a threshold set on those would be too high.")
    domain = data.domain_named(domain) if domain else description.deployed_on
    # Scores on training photos are too confident, and test photos are for testing.
    trained = [use == "train" for use in history.uses(data)]
    usable = data.having(
        sample
        for sample, learnt in zip(data.samples, trained, strict=True)
        if not learnt and sample.split != "test" and (sample.domain == domain or domain not in data.domains)
    )
    if not usable.samples:
        raise InputError(f"{data.origin}: has only training and test photos; a threshold needs others")
    if left_out := len(data.samples) - len(usable.samples):
        note(f"Left out {left_out} photos: the model's training photos, the test split and other domains.")
    usable, _ = labelled(usable)

    classes, groups = class_indices(usable, description.task), lesion_numbers(usable)
    probabilities = classify(model, usable.samples)
    positive = np.isin(classes, description.task.positive_indices)
    named = f"{domain} photos" if domain in data.domains and domain != DEFAULT_DOMAIN else "photos"
    threshold = choose_threshold(description.task.scores(probabilities), positive, groups, sensitivity, named)
    if domain not in (None, *data.domains) and data.domains != [DEFAULT_DOMAIN]:
        note(f"None of these photos is of the model's domain, {domain}. If it is used on theirs, say so with --domain.")
        threshold = threshold.changed(verified=False)
    protocol = description.protocol if usable.domains == [description.source_domain] else "all-labels"
    student.description = description.changed(threshold=threshold, protocol=protocol)
    (history + History.of(usable.samples, "val")).save(identity_of(student))
    return save_checkpoint(student, out), measure(student.description, probabilities, classes, groups)
