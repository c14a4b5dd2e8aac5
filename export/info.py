"""What travels inside an exported file, besides the network."""

from pathlib import Path
from typing import Self

from pydantic import Field

from cofida_mobile.choices import Precision
from cofida_mobile.decision.threshold import unverified
from cofida_mobile.description import RETAKE_REASONS, Description, Outputs
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import RESIZE_RULE
from cofida_mobile.utils.records import Record, Stored

KEY = "cofida_mobile"  # of the metadata entry, in both formats


class FloatFallback(Record):
    """Layers kept in float so that the gate passes, and the metrics of the file that had none."""

    layers: tuple[str, ...]
    files_judged: int
    mean_error_without: float
    size_bytes_without: int
    latency_ms_without: float | None


class ModelInfo(Stored):
    """The fields before `description` repeat what an app needs, so that it can ignore the rest."""

    format: int = 3
    identity: str  # of the reference checkpoint
    precision: Precision
    camera: str | None
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    threshold: float
    threshold_verified: bool = False
    size: int
    resize: str
    task: str = ""  # what it flags, in words
    retake_reasons: tuple[str, ...] = ()  # of the output `retake`, after its first value. Empty without that output
    retake: dict[str, float] | None = Field(default=None, exclude=True)  # format 1's limits on sharpness and lightness
    terms: tuple[str, ...]
    raised: FloatFallback | None
    refitted: bool = False  # `export` changed a copy of the reference's weights for int8
    description: Description

    @classmethod
    def of(
        cls,
        description: Description,
        identity: str,
        precision: Precision,
        raised: FloatFallback | None,
        refitted: bool = False,
    ) -> Self:
        return cls(
            identity=identity,
            precision=precision,
            camera=description.deployed_on,
            classes=description.task.classes,
            positive=description.task.positive,
            threshold=description.threshold.value,
            threshold_verified=description.threshold.verified,
            size=description.preprocessing.size,
            resize=RESIZE_RULE,
            task=description.task.name,
            retake_reasons=_reasons(description),
            terms=description.terms,
            raised=raised,
            refitted=refitted,
            description=description.changed(ranges={}, gates={}, domains={}),
        )

    @property
    def stated(self) -> Description:
        """The description, with a threshold that is verified only if apps are told so too."""
        if self.threshold_verified or not self.description.threshold.verified:
            return self.description
        threshold = unverified(self.description.threshold, "the file's metadata does not say that it is")
        return self.description.changed(threshold=threshold)

    def decides_as(self, reference: Description) -> bool:
        """Whether an app, and `predict`, would turn the same probabilities into the reference's decision."""
        stated = {
            (self.classes, self.positive, self.threshold, self.size, self.retake_reasons),
            _decision(self.description),
        }
        return stated == {_decision(reference)}

    @classmethod
    def stored_in(cls, path: Path, text: str | bytes | None) -> Self:
        if not text:
            raise InputError(f"{path}: not a model that cofida-mobile exported")
        return cls.parse(text, path)


def _decision(description: Description) -> tuple:
    task = description.task
    return (
        task.classes,
        task.positive,
        description.threshold.value,
        description.preprocessing.size,
        _reasons(description),
    )


def _reasons(description: Description) -> tuple[str, ...]:
    return RETAKE_REASONS if description.architecture.retake else ()


def output_names(description: Description) -> tuple[str, ...]:
    """In the order in which the file gives them."""
    return Outputs._fields[: 1 + description.architecture.retake]
