"""The one format in which every runner reports. Whether it is complete and right is for the judge to say."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field

from cofida_mobile.description import Fraction
from cofida_mobile.errors import InputError
from cofida_mobile.utils.records import Record, Stored

MAX_BYTES = 8_000_000
TOO_LARGE = f"results are limited to {MAX_BYTES // 10**6} MB"

# A device's words are printed on a terminal, where control characters would act.
Text = Annotated[str, AfterValidator(lambda text: "".join(c if c.isprintable() else " " for c in text[:300]))]
Number = Annotated[float, Field(allow_inf_nan=True)] | None  # JSON has no NaN, so runners write null
Predictions = list[list[Number] | None]  # for each image of the kit, its probabilities


class UnitResults(Record):
    model_config = ConfigDict(extra="ignore")

    compute_unit: Text
    latency_ms: float | None = None  # the median for one image, from pixels to probabilities
    accelerated_share: Fraction | None = None  # of the operations, where the platform tells
    from_pixels: Predictions = []
    from_files: Predictions = []
    decisions: list[Text | None] | None = None  # the label of the output `decision`, from the pixels


class Results(Stored):
    model_config = ConfigDict(extra="ignore")

    format: int = 2
    kit: Text
    model: Text  # the file's name
    sha256: Text  # of the file that the runner loaded, by its own count
    device: Text
    runtime: Text
    simulated: bool = False  # an emulator or a simulator
    runs: list[UnitResults] = Field([], max_length=16)
    not_tried: dict[Text, Text] = {}  # compute unit → why
    # For each image, the mean absolute difference between the runner's pixels and the kit's, in levels of 0–255.
    pixel_errors: list[Number] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: too large; {TOO_LARGE}")
        return cls.parse(content, path)
