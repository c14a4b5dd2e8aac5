"""Post-hoc calibration: what a trained network still needs before use."""

from typing import TypeVar

import numpy as np
import torch

from ..decision.calibration import fit_calibration
from ..decision.retake import learn_retake
from ..decision.threshold import Evidence, choose_threshold, fixed_threshold
from ..description import BatchNormStatistics, Calibration
from ..evaluation.metrics import Metrics, measure
from ..imaging.domains import RESPONSE_PHOTOS, DomainStatistics
from ..imaging.statistics import measure as measure_photo
from ..inference.batches import batched
from ..models import Network, Student
from ..models.batchnorm import batchnorm_statistics
from ..recipe import Recipe
from ..utils.threads import in_threads
from .photos import TrainingPhotos

N = TypeVar("N", bound=Network)

STATISTICS_PHOTOS = 1000  # for each domain
RETAKE_PHOTOS, RETAKE_EXAMPLES = 1600, 8000


def calibrate_post_hoc(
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
    network = network.changed(calibration=calibration, threshold=fixed_threshold(0.5, "by the recipe"))
    probabilities = network.calibrated(logits).numpy()
    if recipe.sensitivity:
        names = tuple(np.unique(domains[used]).tolist())
        name = f"{' and '.join(names)} validation photos" if len(photos.data.domains) > 1 else "validation photos"
        scores = network.description.task.scores(probabilities[used])
        evidence = Evidence(name, scores, classes[used], lesions[used], names, unseen)
        network = network.changed(threshold=choose_threshold(network.description, evidence, recipe.sensitivity))
    return network, {
        str(domain): measure(network.description, probabilities[rows], classes[rows], lesions[rows])
        for domain in np.unique(domains)
        for rows in [domains == domain]
    }


def domain_statistics(photos: TrainingPhotos) -> dict[str, DomainStatistics]:
    names = np.unique(photos.domains[photos.train])
    return {str(name): statistics_of(photos, photos.train & (photos.domains == name)) for name in names}


def statistics_of(photos: TrainingPhotos, among: np.ndarray) -> DomainStatistics:
    indices = photos.some(among, STATISTICS_PHOTOS)
    values = np.stack(list(in_threads(lambda index: measure_photo(photos.cache.get(index)), indices)))
    return DomainStatistics.of(values, [photos.cache.get(index) for index in indices[:RESPONSE_PHOTOS]])


def deployed_batchnorm(network: Network, photos: TrainingPhotos) -> dict[str, BatchNormStatistics]:
    deployed = photos.train & (photos.domains == network.description.deployed_on)
    indices = photos.some(deployed if deployed.any() else photos.train, STATISTICS_PHOTOS)
    return batchnorm_statistics(network, map(torch.from_numpy, batched(photos.cache.each(indices))))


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
