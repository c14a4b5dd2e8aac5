"""All that is known of a model besides its weights. It travels in checkpoints and exported files."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, model_validator

from .choices import Protocol
from .imaging.domains import DomainStatistics, Number
from .utils.records import Record, Stored

NOT_FOR_DIAGNOSIS = "A research tool, not a medical device. Not for diagnosis."

# In place of a class's index: a photo without a label, and a negative or positive diagnosis that has no class.
UNLABELLED, OUTSIDE, OUTSIDE_POSITIVE = -1, -2, -3
DECISIONS = ("not_flagged", "flagged", "retake")
NOT_FLAGGED, FLAGGED, RETAKE = range(3)
RETAKE_REASONS = ("no_lesion", "too_far", "blurred", "glare", "too_dark")

Probabilities = NDArray[np.floating]  # N×classes
Scores = NDArray[np.floating]  # N: the summed probability of the positive classes
Fraction = Annotated[float, Field(ge=0, le=1)]
ImageSize = Annotated[int, Field(ge=32, le=1024)]
# A bare timm name. With a prefix such as "hf-hub:", opening a checkpoint would call the network.
BackboneName = Annotated[str, Field(pattern=r"^[\w.-]+$")]
# One to train, or a list of frozen encoders.
Backbone = BackboneName | Annotated[tuple[BackboneName, ...], Field(min_length=1, max_length=8)]
# By SiLU or hard-swish layer: the gain of each channel, which only the int8 form of the model applies.
ActivationGains = dict[str, tuple[PositiveFloat, ...]]
Width = Annotated[int, Field(ge=1, le=8192)]


class Outputs(NamedTuple):
    """What a model says of N photos, as arrays or as tensors."""

    probabilities: Any  # N×classes
    retake: Any  # N×6: the probability of needing no retake, then of each of RETAKE_REASONS. N×0 without that head

    @property
    def retakes(self) -> NDArray[np.intp]:
        """0 for no retake, or else 1 + the reason's index."""
        return self.retake.argmax(axis=1) if self.retake.shape[1] else np.zeros(len(self.retake), np.intp)


class Task(Record):
    classes: tuple[str, ...] = Field(min_length=2)
    positive: tuple[str, ...] = Field(min_length=1)
    cancer: bool = False  # every malignant diagnosis is a positive, even one that has no class
    # Format 1 kept each label of the training data with its class. A label may name a patient, so none is written.
    labels: dict[str, str] = Field(default={}, exclude=True)

    @model_validator(mode="after")
    def _positive_is_part_of_classes(self) -> Self:
        if not set(self.positive) < set(self.classes):
            raise ValueError("the positive classes must be some, and not all, of the classes")
        if len(set(self.classes)) < len(self.classes) or not set(self.labels.values()) <= set(self.classes):
            raise ValueError("a class stands twice, or a label belongs to none")
        return self

    @property
    def positive_indices(self) -> list[int]:
        return [self.classes.index(name) for name in self.positive]

    @property
    def name(self) -> str:
        return "skin cancer" if self.cancer else " or ".join(self.positive)

    def is_positive(self, classes: NDArray) -> NDArray[np.bool_]:
        return np.isin(classes, [*self.positive_indices, OUTSIDE_POSITIVE])

    def scores(self, probabilities: Probabilities) -> Scores:
        return probabilities[:, self.positive_indices].sum(axis=1, dtype=np.float64)


class Architecture(Record):
    backbone: Backbone
    hidden: Width
    concepts: tuple[str, ...] = ()  # a teacher's, in the order of its input
    gated: bool = True
    film: bool = True
    imported: bool = False  # timm's whole network and linear classifier, with no edit
    reparameterised: bool = False  # its training-time branches are folded into one
    retake: bool = False  # it has a head that says when it cannot assess a photo
    signature: Annotated[int, Field(ge=0, le=2**15)] = 0  # the width of its camera signature, if it has one
    correction: bool = False  # a camera correction stands in front of the backbone
    head_change: bool = False  # `tune` added a linear term to its logits


class Preprocessing(Record):
    """The network sees (pixel - mean) / std, on the 0–255 scale."""

    size: ImageSize
    mean: (
        Annotated[int, Field(ge=0, le=255)] | tuple[Number, Number, Number]
    )  # for each channel only in an imported model
    std: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat]


class Calibration(Record):
    """Probabilities are softmax(scale × logits + bias)."""

    scale: Annotated[Number, Field(gt=0)] = 1.0
    bias: tuple[Number, ...] = (0.0,)


class Threshold(Record):
    """The score from which a photo is flagged, and the evidence for it. `decision.threshold` makes these."""

    value: Fraction = 0.5
    chosen: str = "fixed"  # how, in words
    verified: bool = False  # shown to reach `sensitivity` on unseen photos of the deployed domain
    reason: str | None = None  # why it is not verified
    sensitivity: Fraction | None = None  # what it was chosen for

    def __str__(self) -> str:
        return f"{self.value:.4f}, {self.chosen}" + ("" if self.verified else f"; {not_verified(self.reason)}")


def not_verified(reason: str | None) -> str:
    return f"NOT VERIFIED: {reason or 'no evidence is stored with it'}"


class Estimate(Record):
    """A metric of `n` photos, with a 95% interval by lesion or patient."""

    n: int
    value: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        return f"{self.value:.3f}" + (" ({:.3f}–{:.3f})".format(*self.interval) if self.interval else "")


class Validation(Record):
    """A model's accuracy on the photos that set its threshold."""

    metrics: dict[str, Estimate]
    flagged: dict[str, Estimate]  # the share, by class


class Description(Stored):
    format: int = 3
    role: Literal["teacher", "student"]
    architecture: Architecture
    preprocessing: Preprocessing
    task: Task
    protocol: Protocol
    source_domain: str | None = None
    deployed_on: str | None = None  # None: every domain alike
    made_for: str | None = None  # what `deployed_on` was before any tuning
    domains: dict[str, DomainStatistics] = {}
    cameras: tuple[str, ...] = ()  # the domains that it was tuned to, oldest first
    moments: dict[str, Any] = Field(default={}, exclude=True)  # the BatchNorm statistics of formats 1 and 2
    calibration: Calibration = Calibration()
    threshold: Threshold = Threshold()
    copy_of: str | None = None  # the identity of the student that this one was trained to stand in for, in int8
    trained_on: dict[str, int] = {}  # the number of photos, by domain
    validation: dict[str, Validation] = {}  # by a name for the photos
    ranges: dict[str, tuple[float, float]] = {}  # int8 activation ranges, by layer
    gates: ActivationGains = {}
    terms: tuple[str, ...] = (NOT_FOR_DIAGNOSIS,)

    def flags(self, probabilities: Probabilities) -> NDArray[np.bool_]:
        return self.task.scores(probabilities) >= self.threshold.value

    def decisions(self, outputs: Outputs) -> NDArray[np.intp]:
        """For each photo, its place in DECISIONS. A photo that needs a retake gets that, whatever its score."""
        return np.where(outputs.retakes > 0, RETAKE, self.flags(outputs.probabilities))

    def inheriting(self, *terms: str) -> Self:
        return self.changed(terms=tuple(dict.fromkeys([*self.terms, *terms])))

    @model_validator(mode="after")
    def _has_a_bias_for_each_class(self) -> Self:
        if len(self.calibration.bias) not in (1, len(self.task.classes)):
            raise ValueError("the calibration does not fit the classes")
        return self
