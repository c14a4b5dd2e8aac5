"""Noticing, without labels, that a model has stopped telling the target domain's photos apart."""

import numpy as np
from scipy.special import bdtr, logit

from ..description import Description, Probabilities
from ..errors import CheckFailedError
from ..models import Network
from .photos import TrainingPhotos

PHOTOS, MIN_PHOTOS = 500, 30  # of each domain
SHARE = 0.1  # of what the model shows on the source domain
CHANCE = 1e-3


def check_not_collapsed(network: Network, photos: TrainingPhotos) -> None:
    description, deployed = network.description, photos.domains == network.description.deployed_on
    sides = [photos.some((photos.train | photos.val) & side, PHOTOS) for side in (~deployed, deployed)]
    if min(map(len, sides)) < MIN_PHOTOS:
        return
    source, target = (network.calibrated(photos.outputs(network, side).logits).numpy() for side in sides)
    if symptom := collapse(description, source, target, unlabelled=not photos.labelled[deployed].any()):
        raise CheckFailedError(
            f"the {description.role} has collapsed on the {description.deployed_on} photos: {symptom}. No model was "
            "written. Train for longer, lower kl_weight under [teacher] in the recipe, or label some of those photos"
        )


def collapse(model: Description, source: Probabilities, target: Probabilities, unlabelled: bool) -> str | None:
    """The symptom, if there is one. With labels, the threshold was set on the target itself, and shows nothing."""
    spreads = [logit(model.task.scores(found).clip(1e-6, 1 - 1e-6)).std() for found in (source, target)]
    if spreads[1] < SHARE * spreads[0]:
        return f"its log-odds vary by {spreads[1]:.2f} there, against {spreads[0]:.2f} on the others"
    was, now = model.flags(source), model.flags(target)
    for side in (True, False) if unlabelled else ():
        count, share = np.sum(now == side), np.mean(was == side)
        if count < SHARE * share * len(now) and bdtr(count, len(now), share) < CHANCE:
            return f"it flags {now.sum()} of {len(now)}, against {was.mean():.0%} of the others"
    return None
