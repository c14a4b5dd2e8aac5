"""`tune`: pick the case, adapt, renew the int8 ranges and the threshold, and keep the result only if it is no worse."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.data import Dataset
from cofida_mobile.data.cache import PhotoCache
from cofida_mobile.data.history import History
from cofida_mobile.data.labels import with_negatives
from cofida_mobile.decision.threshold import support
from cofida_mobile.description import Description, Threshold
from cofida_mobile.errors import CheckFailedError, InputError
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.recipe import Recipe
from cofida_mobile.training.photos import TrainingPhotos, cached_sizes
from cofida_mobile.training.pretraining import Pretrained
from cofida_mobile.training.run_folder import RunFolder, inputs_of
from cofida_mobile.utils.progress import note
from cofida_mobile.utils.threads import in_threads

from ..appearance import NEW_CAMERA, distance
from ..profile import META_DOMAINS, Profile
from ..survey import deployed_statistics, examine, make_profile, outliers
from .adaptation import Adaptation
from .camera_model import PHOTOS
from .camera_simulator import CameraSimulator
from .held_out import BeforeAfter, held_out_sets, with_threshold
from .inputs import choose_task, of_new_camera, source_photos, target_photos
from .new_classes import place_outside_labels, with_task

Case = Literal["labelled", "unlabelled, with the source", "unlabelled, without the source"]
MIN_PHOTOS = 10


@dataclass(frozen=True)
class Tuned:
    """What `tune` made.

    Attributes:
        student, identity: The new checkpoint.
        case: Which labels there were to learn from.
        changed: False if the photos look like the model's own, so that its weights were left alone.
        camera: The domain that the model is now for.
        threshold: Its value, how it was chosen, and whether it is verified.
        flagged: The share of the new camera's photos that are flagged, before and after.
        comparisons: The metrics before and after, on each set of labelled photos that tuning did not learn from.

    Example:
        >>> for each in api.tune("labelled.csv", "runs/phone").comparisons:
        ...     print(each.photos, each.before.auroc, each.after.auroc)
    """

    student: Path
    identity: str
    case: Case
    changed: bool
    camera: str
    threshold: Threshold
    flagged: tuple[float, float]
    comparisons: list[BeforeAfter]


def tune(
    model: Checkpoint,
    data: Dataset,
    source: Dataset | None,
    profiles: Sequence[Profile],
    folder: RunFolder,
    recipe: Recipe,
    positive: Sequence[str],
    negative: Sequence[str],
    every_class: bool,
    domain: str | None,
    start: Pretrained | None,
    overwrite: bool,
    new_sensitivity: bool,
) -> Tuned:
    old, known = model.student, model.description
    history = History.find(model.path, model.identity) + (start.history if start else History())
    data = of_new_camera(data, domain, fleet=len(profiles) > 1)
    task, size = choose_task(data, known.task, positive, negative, every_class), known.preprocessing.size
    data = target_photos(with_negatives(data, task, negative), history, cached_sizes(size))
    source = source and source_photos(with_negatives(source, task, negative), known, task, history, data)
    case = _choose_case(model, data, source, profiles, folder, start)
    given = data.having([*data.samples, *(source.samples if source else ())])
    settings = f"{model.identity} {start and start.identity} {task} {[p.model_dump_json() for p in profiles]}"
    inputs = inputs_of(given, recipe, settings)
    folder.check(inputs, overwrite)
    note(f"Case: {case}." + (f" Classes: {', '.join(task.classes)}." if case == "labelled" else ""))

    target = TrainingPhotos(data, task, size)
    if case == "labelled":
        note(support(task, target.classes[target.val], target.lesions[target.val], recipe.sensitivity))
    own = _survey(target, known)
    _check_profiles(profiles, own)
    profiles = profiles or [own]
    deployed = deployed_statistics(known)[1]
    new_camera = any(distance(deployed, profile.statistics) >= NEW_CAMERA for profile in profiles)
    changed = case == "labelled" or new_camera
    if new_sensitivity and not (changed and (source or case == "labelled")):
        raise InputError("here tuning sets no threshold, so leave out --sensitivity; `threshold` sets one from labels")
    shots = (
        target.pixels(target.train, PHOTOS) if recipe.tune.fit_camera and new_camera and len(profiles) == 1 else None
    )
    simulator = CameraSimulator(TrainingPhotos(source, task, size), profiles, known, shots) if source else None
    terms = [*data.terms, *(source.terms if source else ()), *(start.terms if start else ())]
    student = with_task(old, task)
    place_outside_labels(student, target)
    if changed:
        student = student.described_as(student.description.inheriting(*terms))

    with folder.started(inputs, recipe, overwrite) as writer:
        held_out = held_out_sets(target, simulator, changed)
        if changed:
            student = Adaptation(old, target, simulator, profiles, recipe, start).apply(student, folder.state("tuning"))
        else:
            note("These photos are as near to the model's own as other patients' would be: nothing to tune.")
        logits = [photos.logits(student) for photos in held_out]
        if changed:
            old_one_serves = task == known.task and not new_sensitivity
            student = with_threshold(student, held_out, logits, recipe, old_one_serves, history.complete)
        comparisons = [photos.compare(old, student, some) for photos, some in zip(held_out, logits, strict=True)]
        flagged = (_share_flagged(old, target.cache), _share_flagged(student, target.cache))
        metrics = [asdict(comparison) for comparison in comparisons]
        writer.record({"case": case, "changed": changed, "flagged": flagged, "comparisons": metrics})
        if worse := [comparison for comparison in comparisons if comparison.worse]:
            folder.forget_progress()
            raise CheckFailedError(f"tuning made the model worse, so it was not written: {_losses(worse)}")
        used = History.of(given.samples) if changed else History()
        saved = writer.keep_network(folder.student, student, history + used)
    description = saved.description
    camera = description.deployed_on or ""
    return Tuned(saved.path, saved.identity, case, changed, camera, description.threshold, flagged, comparisons)


def _choose_case(
    model: Checkpoint,
    data: Dataset,
    source: Dataset | None,
    profiles: Sequence[Profile],
    folder: RunFolder,
    start: Pretrained | None,
) -> Case:
    if model.path.resolve() == folder.student.resolve():
        raise InputError(f"{folder.path}: holds the model that is being tuned; choose another --out")
    if start:
        start.require_one_of(model.description.architecture.backbone)
    if any(sample.label for sample in data.samples):
        return "labelled"
    if source:
        return "unlabelled, with the source"
    if len(profiles) > 1 or start:
        raise InputError(
            "without labels, several profiles or --start need --source: there is nothing else to learn from"
        )
    return "unlabelled, without the source"


def _survey(target: TrainingPhotos, model: Description) -> Profile:
    """The profile of the training photos. Its outliers are no longer among those afterwards."""
    indices, samples = np.flatnonzero(target.train).tolist(), target.data.samples
    surveyed = list(in_threads(lambda index: examine(samples[index].path, target.cache.get(index)), indices))
    odd = outliers(surveyed)
    target.train[indices] = [photo.oddity not in odd for photo in surveyed]
    if (count := target.train.sum()) < MIN_PHOTOS:
        raise InputError(
            f"{target.data.origin}: {count} photos to learn from cannot show a camera; it takes {MIN_PHOTOS}, "
            "and 50 is better"
        )
    return make_profile(surveyed, model, None, META_DOMAINS)[0]


def _check_profiles(profiles: Sequence[Profile], own: Profile) -> None:
    for profile in profiles:
        if profile.size != own.size:
            raise InputError(
                f"the profile of {profile.camera} was measured at {profile.size} px, "
                f"but this model takes {own.size}; run `calibrate` with it"
            )
    if len(profiles) == 1 and distance(own.statistics, profiles[0].statistics) > 1.5 * NEW_CAMERA:
        raise InputError(
            f"these photos do not look like the profile of {profiles[0].camera}; check that both are of one camera"
        )


def _share_flagged(student: Student, cache: PhotoCache) -> float:
    outputs = run_network(student.outputs, cache.each(range(min(len(cache.samples), 256))))
    return float(student.description.flags(outputs.probabilities.numpy()).mean())


def _losses(comparisons: list[BeforeAfter]) -> str:
    return "; ".join(
        f"AUROC on {c.photos} fell from {c.before.auroc:.3f} to {c.after.auroc:.3f}" for c in comparisons if c.before
    )
