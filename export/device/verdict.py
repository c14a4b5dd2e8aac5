"""What the gate made of a device's results, and whose fault a failure is."""

from typing import Literal, Self

from cofida_mobile.choices import Precision
from cofida_mobile.utils.records import Record, Stored

from ..parity import gate
from ..parity.gate import MIN_EACH_SIDE, MIN_IMAGES, Agreement, Check, Verdict

Fault = Literal["model", "preparation"]


class UnitCheck(Record):
    """One of the two checks of a compute unit."""

    verdict: Verdict
    agreement: Agreement
    checks: list[Check]

    @classmethod
    def of(cls, agreement: Agreement, precision: Precision, *more: Check) -> Self:
        checks = [*gate.checks(agreement, precision), *more]
        return cls(verdict=gate.verdict(agreement, checks), agreement=agreement, checks=checks)

    @property
    def missed(self) -> str:
        return gate.missed(self.checks)


class UnitVerdict(Record):
    compute_unit: str
    latency_ms: float | None
    accelerated_share: float | None
    from_pixels: UnitCheck
    from_files: UnitCheck

    @property
    def stages(self) -> dict[str, UnitCheck]:
        return {"from pixels": self.from_pixels, "from files": self.from_files}


class DeviceVerdict(Stored):
    """Whether a device answers as PyTorch does: on each compute unit, from the kit's pixels and from its files.

    Example:
        >>> verdict = api.parity_results("exported", "results.json")
        >>> print(verdict.device, verdict.verdict, [unit.latency_ms for unit in verdict.units])
    """

    device: str
    runtime: str
    simulated: bool
    file: str
    sha256: str
    kit: str
    photos: dict[Literal["real", "generated"], int]
    verdict: Verdict
    at_fault: list[Fault]
    units: list[UnitVerdict]
    not_tried: dict[str, str]
    largest_pixel_error: float | None  # None: no photo was decoded
    prepared_wrongly: dict[str, tuple[int, int]]  # kind of file → how many, of how many

    def faults(self) -> list[str]:
        """Why the verdict is not a pass."""
        if self.verdict == "inconclusive":
            agreement = self.units[0].from_pixels.agreement
            return [
                f"No verdict: PyTorch flags {agreement.flags} of the kit's {agreement.images} images, and the gate "
                f"needs {MIN_IMAGES}, with {MIN_EACH_SIDE} on each side of the threshold. Give such photos with --data."
            ]
        lines = []
        if "model" in self.at_fault:
            lines.append(
                "The model is at fault, or the code that feeds it: given the kit's own pixels, it differs from PyTorch."
            )
        if "preparation" in self.at_fault:
            lines.append("The app's photo preparation is at fault: its decoding, rotation, colour or resize.")
            lines += [
                f"  {kind}: {wrong} of {count} unreadable or unlike the kit's pixels"
                for kind, (wrong, count) in self.prepared_wrongly.items()
            ]
        return lines + [
            f"{unit.compute_unit}, {name}: {stage.missed}"
            for unit in self.units
            for name, stage in unit.stages.items()
            if stage.verdict == "fail"
        ]
