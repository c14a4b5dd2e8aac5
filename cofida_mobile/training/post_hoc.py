"""Post-hoc calibration: what a trained network still needs before use."""

from collections import Counter, defaultdict
from functools import partial

import numpy as np
import torch

from ..decision.calibration import fit_calibration
from ..decision.retake import learn_retake
from ..decision.threshold import Evidence, at_chance, choose_threshold, fixed_threshold
from ..description import Calibration
from ..evaluation.metrics import Metrics, measure, validation_of
from ..imaging.domains import RESPONSE_PHOTOS, DomainStatistics
from ..imaging.statistics import measure as measure_photo
from ..inference.sharding import run_network
from ..models import Network, Student
from ..models.signature import Signature, early_statistics
from ..recipe import Recipe
from ..utils.threads import in_threads
from .photos import TrainingPhotos

STATISTICS_PHOTOS = 1000  # for each domain
SIGNATURE_PHOTOS, SMALLEST_GROUP = 2000, 20
RETAKE_PHOTOS, RETAKE_EXAMPLES = 1600, 8000


def calibrate_post_hoc[N: Network](
    network: N, photos: TrainingPhotos, recipe: Recipe, unseen: bool = True
) -> tuple[N, dict[str, Metrics]]:
    """The network with its calibration and threshold set on validation photos, and each domain's metrics on them.

    `unseen`: it is known that those photos trained neither the network nor what it started from.
    """
    indices = np.flatnonzero(photos.val & photos.labelled)
    logits = photos.outputs(network, indices).logits
    classes, positive, domains = photos.classes[indices], photos.positive[indices], photos.domains[indices]
    lesions = photos.lesions[indices]

    used = domains == network.description.deployed_on
    if positive[used].all() or not positive[used].any():
        used = np.ones_like(used)
    calibration = fit_calibration(logits[used], torch.from_numpy(classes[used])) if recipe.calibrate else Calibration()
    network = network.changed(calibration=calibration)
    probabilities, task = network.calibrated(logits).numpy(), network.description.task
    names = tuple(np.unique(domains[used]).tolist())
    name = f"{' and '.join(names)} validation photos" if len(photos.data.domains) > 1 else "validation photos"
    evidence = Evidence(name, task.scores(probabilities[used]), classes[used], lesions[used], names, unseen)
    if recipe.sensitivity:
        network = network.changed(threshold=choose_threshold(network.description, evidence, recipe.sensitivity))
    else:
        network = network.changed(threshold=fixed_threshold(0.5, "by the recipe", at_chance(task, evidence)))
    parts = {
        str(domain): (network.description, probabilities[rows], classes[rows], lesions[rows])
        for domain in np.unique(domains)
        for rows in [domains == domain]
    }
    network = network.changed(
        trained_on=Counter(photos.domains[photos.train].tolist()),
        validation={
            f"{domain} validation photos".removeprefix("all "): validation_of(*part) for domain, part in parts.items()
        },
    )
    return network, {domain: measure(*part) for domain, part in parts.items()}


def domain_statistics(photos: TrainingPhotos) -> dict[str, DomainStatistics]:
    names = np.unique(photos.domains[photos.train])
    return {str(name): statistics_of(photos, photos.train & (photos.domains == name)) for name in names}


def statistics_of(photos: TrainingPhotos, among: np.ndarray) -> DomainStatistics:
    indices = photos.some(among, STATISTICS_PHOTOS)
    values = np.stack(list(in_threads(lambda index: measure_photo(photos.cache.get(index)), indices)))
    return DomainStatistics.of(values, [photos.cache.get(index) for index in indices[:RESPONSE_PHOTOS]])


def with_camera_signature(student: Student, photos: TrainingPhotos) -> Student:
    """From training photos of the deployed domain. It holds for these weights only, so it is measured last."""
    deployed = photos.train & (photos.domains == student.description.deployed_on)
    indices = photos.some(deployed if deployed.any() else photos.train, SIGNATURE_PHOTOS)
    statistics = run_network(partial(early_statistics, student), photos.cache.each(indices))
    groups = defaultdict(list)
    for row, index in enumerate(indices):
        sample = photos.data.samples[index]
        groups["label", sample.label].append(row)
        groups["tone", sample.skin_tone].append(row)
    large = (torch.tensor(rows) for rows in groups.values() if len(rows) >= SMALLEST_GROUP)
    return student.with_signature(Signature.of(statistics, large))


def with_retake_check(student: Student, photos: TrainingPhotos) -> Student:
    """From training photos, mostly of the deployed domain. Without validation photos, a fifth of them are held out."""
    deployed = photos.domains == student.description.deployed_on
    deployed |= not (deployed & photos.train).any()
    own = photos.some(photos.train & deployed, RETAKE_PHOTOS)
    held_out = photos.some(photos.val & deployed, RETAKE_PHOTOS // 2)
    if not len(held_out):
        held_out, own = np.split(own, [max(1, len(own) // 5)])
    taught = [*own, *photos.some(photos.train & ~deployed, len(own) // 4)] or [*held_out]
    good, others = (list(photos.cache.each(indices)) for indices in (taught, held_out))
    return learn_retake(student, good, others, examples=min(RETAKE_EXAMPLES, 8 * len(good) + 200))
