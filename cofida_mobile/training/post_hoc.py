"""Post-hoc calibration: what a trained network still needs before use."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..decision.threshold import choose_threshold
from ..description import BatchNormStatistics, Calibration, Threshold
from ..evaluation.metrics import Metrics, measure
from ..imaging.domains import RESPONSE_PHOTOS, DomainStatistics
from ..imaging.statistics import measure as measure_photo
from ..models import Network
from ..models.batchnorm import batchnorm_statistics
from ..recipe import Recipe
from ..utils.lbfgs import minimise
from ..utils.threads import in_threads
from .photos import TrainingPhotos
from .stages.learner import run_on

STATISTICS_PHOTOS = 1000  # for each domain


def calibrate_post_hoc(network: Network, photos: TrainingPhotos, recipe: Recipe) -> dict[str, Metrics]:
    """Set the calibration and threshold on validation photos, and return each domain's metrics on them."""
    description = network.description
    indices = np.flatnonzero(photos.val & photos.labelled)
    with torch.no_grad():
        logits = torch.cat([run_on(network, batch).logits for batch in photos.plain(indices)])
    classes, positive, domains = photos.classes[indices], photos.positive[indices], photos.domains[indices]
    groups = photos.lesions[indices]

    used = domains == description.deployed_on
    if positive[used].all() or not positive[used].any():
        used = np.ones_like(used)
    named = " and ".join(np.unique(domains[used])) + " " if len(photos.data.domains) > 1 else ""
    verified = description.deployed_on in (None, *domains[positive])

    calibration = fit_calibration(logits[used], torch.from_numpy(classes[used])) if recipe.calibrate else Calibration()
    network.description = description = description.changed(
        calibration=calibration, threshold=Threshold(verified=False)
    )
    probabilities = network.calibrated(logits).numpy()
    if recipe.sensitivity:
        scores = description.task.scores(probabilities)
        threshold = choose_threshold(
            scores[used], positive[used], groups[used], recipe.sensitivity, f"{named}validation photos"
        )
        threshold = threshold.changed(verified=verified and threshold.verified)
        network.description = description = description.changed(threshold=threshold)
    return {
        str(name): measure(description, probabilities[rows], classes[rows], groups[rows])
        for name in np.unique(domains)
        for rows in [domains == name]
    }


def fit_calibration(logits: Tensor, classes: Tensor) -> Calibration:
    """One temperature and a bias for each class, which undo the focal loss's distortion of probabilities."""
    logits = logits.double()
    log_scale = torch.zeros((), dtype=torch.float64, requires_grad=True)
    bias = torch.zeros(logits.shape[1], dtype=torch.float64, requires_grad=True)

    def loss() -> Tensor:
        # The prior keeps a small validation set that separates perfectly from sending the scale to infinity.
        prior = 2 * log_scale.square() + bias.square().sum() / 2
        return F.cross_entropy(log_scale.exp() * logits + bias, classes, reduction="sum") + prior

    minimise(loss, [log_scale, bias])
    return Calibration(scale=log_scale.exp().item(), bias=tuple(bias.tolist()))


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
    return batchnorm_statistics(network, (batch.pixels for batch in photos.plain(indices)))
