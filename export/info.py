"""What travels inside an exported file, besides the network."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from cofida_mobile.choices import Precision
from cofida_mobile.decision.threshold import unverified
from cofida_mobile.description import DECISIONS, RETAKE_REASONS, Description
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import RESIZE_RULE
from cofida_mobile.utils.records import Record, Stored

KEY = "cofida_mobile"  # of the metadata entry, in both formats
FilePrecision = Precision | Literal["mixed"]  # "mixed": int8 was asked for, and much of it had to stay in float


class FloatFallback(Record):
    """Layers kept in float so that the gate passes, and the metrics of the file that had none."""

    layers: tuple[str, ...]
    files_judged: int
    mean_error_without: float
    size_bytes_without: int
    latency_ms_without: float | None
    trained_for_int8: bool = False  # the model had int8 ranges of its own, or a copy that had


class ModelInfo(Stored):
    """The fields before `description` repeat what an app needs, so that it can ignore the rest."""

    format: int = 3
    identity: str  # of the reference checkpoint
    precision: FilePrecision
    camera: str | None
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    threshold: float
    threshold_verified: bool = False
    size: int
    resize: str
    task: str = ""  # what it flags, in words
    retake_reasons: tuple[str, ...] = ()  # of the output `retake`, after its first value. Empty without that output
    decisions: tuple[str, ...] = ()  # of the output `decision`. Empty without that output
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
        precision: FilePrecision,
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
            decisions=DECISIONS,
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

    @property
    def asked_for(self) -> Precision:
        return asked_for(self.precision)

    def faults(self, reference: Description) -> list[str]:
        """Each key by which an app, or `predict`, would read the outputs otherwise than the reference means them."""
        wanted = _reading(reference)
        stated = {name: getattr(self, name) for name in wanted}
        return [
            f"its metadata has {prefix}{name} = {value}, but the reference has {wanted[name]}"
            for prefix, values in (("", stated), ("description's ", _reading(self.description)))
            for name, value in values.items()
            if value != wanted[name]
        ]

    @classmethod
    def stored_in(cls, path: Path, text: str | bytes | None) -> Self:
        if not text:
            raise InputError(f"{path}: not a model that cofida-mobile exported")
        return cls.parse(text, path)


def asked_for(precision: FilePrecision) -> Precision:
    return "int8" if precision == "mixed" else precision


def _reading(description: Description) -> dict[str, object]:
    return {
        "classes": description.task.classes,
        "positive": description.task.positive,
        "threshold": description.threshold.value,
        "size": description.preprocessing.size,
        "retake_reasons": _reasons(description),
    }


def _reasons(description: Description) -> tuple[str, ...]:
    return RETAKE_REASONS if description.architecture.retake else ()


def output_labels(description: Description) -> dict[str, tuple[str, ...]]:
    """Each output's name and labels, in the order in which the file gives them."""
    retake = {"retake": ("usable", *RETAKE_REASONS)} if description.architecture.retake else {}
    return {"probabilities": description.task.classes, **retake, "decision": DECISIONS}


def summary(info: ModelInfo) -> str:
    return f"Flags {info.task} where p({' + '.join(info.positive)}) is {info.threshold:.4f} or more."


AUTHOR = "Exported by cofida-mobile"
OUTPUT_MEANINGS = {
    "probabilities": "Of each class. The likeliest class is not the decision",
    "retake": "Whether the photo is usable, or else why not. Take the top label",
    "decision": "What to do with the photo, by the model's threshold and retake check. Take the top label",
}
