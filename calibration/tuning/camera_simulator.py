"""Source photos, shown as each camera would show them."""

from collections.abc import Callable, Sequence

import numpy as np

from cofida_mobile.description import Description
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.post_hoc import statistics_of

from ..appearance import NEW_CAMERA, Appearance, distance
from ..profile import Profile
from ..survey import deployed_statistics
from ..transforms import apply_to_all, imitation

# Photos, a seed and the chance that each is changed → the photos as one camera would show them.
View = Callable[[Pixels, int, float], Pixels]


class CameraSimulator:
    def __init__(self, source: TrainingPhotos, profiles: Sequence[Profile], model: Description) -> None:
        self.photos = source
        self.statistics = statistics_of(source, source.train)
        self.cameras = [self._view(Appearance.of(profile.statistics)) for profile in profiles]
        self.meta_domains = [self._view(look) for profile in profiles for look in profile.meta_domains]
        self.earlier = [self._view(Appearance.of(model.domains[name])) for name in model.cameras]
        deployed = deployed_statistics(model)[1]
        tuned_away = model.cameras and distance(self.statistics, deployed) >= NEW_CAMERA
        self._familiar = self._view(Appearance.of(deployed)) if tuned_away else None

    def for_training(self, pixels: Pixels, random: np.random.Generator, chance: float) -> Pixels:
        """One meta-domain a step. Cameras that the model was tuned to before get a third of the steps."""
        views = self.earlier if self.earlier and random.random() < 1 / 3 else self.meta_domains
        return views[random.integers(len(views))](pixels, int(random.integers(2**31)), chance)

    def as_the_new_cameras(self, pixels: Pixels, seed: int) -> Pixels:
        """The cameras take turns."""
        result, count = pixels.copy(), len(self.cameras)
        for turn, view in enumerate(self.cameras[: len(pixels)]):
            result[turn::count] = view(pixels[turn::count], seed, 1)
        return result

    def as_the_old_camera(self, pixels: Pixels, seed: int) -> Pixels:
        """What the model is used to: the source itself, unless it was since tuned to another camera."""
        return self._familiar(pixels, seed, 1) if self._familiar else pixels

    def _view(self, look: Appearance) -> View:
        return lambda pixels, seed, chance: apply_to_all(
            imitation(self.statistics, look, self.photos.size, chance), pixels, seed
        )
