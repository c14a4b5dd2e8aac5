"""What `parity.json` holds. It names no photo."""

from cofida_mobile.choices import Precision
from cofida_mobile.utils.records import Record, Stored

from ..backend import Audit
from ..info import FilePrecision, FloatFallback
from .gate import MIN_EACH_SIDE, Agreement, Check, Verdict, missed

MIN_INT8_SHARE = 0.8  # below this, a file is called mixed
MIN_FP16_HEADROOM = 4


class Photos(Record):
    real: int
    generated: int
    left_out: int  # they set ranges or chose layers


class Point(Record):
    """One image's score, for the report's plots."""

    reference: float
    exported: float | None  # None: not a number
    real: bool


class Alternative(Record):
    """The same model in a float precision, which passed too."""

    precision: Precision
    mean_error: float
    size_bytes: int
    latency_ms: float | None


class Entry(Record):
    target: str
    runtime: str
    simulated: bool
    unit_share: float | None = None  # of the operations that Core ML runs on the named unit
    file: str
    sha256: str
    precision: FilePrecision
    verdict: Verdict
    photos: Photos
    agreement: Agreement
    checks: list[Check]
    first_diverging_layer: str | None  # named when the verdict is "fail"
    layer_errors: dict[str, float]
    size_bytes: int
    latency_ms: float | None
    fp16_headroom: float
    audit: Audit
    raised: FloatFallback | None
    alternative: Alternative | None = None  # measured beside a mixed file
    points: list[Point]

    @property
    def title(self) -> str:
        return f"{self.runtime} (simulated)" if self.simulated else self.runtime

    def summary(self) -> dict[str, str]:
        agreement, audit = self.agreement, self.audit
        return {
            "file": self.file,
            "precision": f"{self.precision}"
            + (f" ({audit.int8_share:.1%} of MACs in int8)" if audit.int8_share else ""),
            "images": f"{self.photos.real} real, {self.photos.generated} generated",
            "error: mean, 99%, max": ", ".join(
                map(_small, (agreement.mean_error, agreement.p99_error, agreement.max_error))
            ),
            "same decision": f"{agreement.same_decision:.1%}",
            "flags kept": f"{agreement.flags - agreement.flags_lost} of {agreement.flags}",
            "size": f"{self.size_bytes / 1e6:.2f} MB",
            "latency": "not measured" if self.latency_ms is None else f"{self.latency_ms:.2f} ms",
            "operations": f"{audit.accelerated_share:.0%} fit {audit.accelerator}"
            if self.unit_share is None
            else f"{self.unit_share:.0%} ran on this unit",
            "fp16 headroom": f"{self.fp16_headroom:,.{0 if self.fp16_headroom >= 10 else 1}f}×",
            "verdict": self.verdict.upper(),
        }

    def remarks(self) -> list[str]:
        remarks = []
        if fallback := self.raised:
            cost = f"{(self.size_bytes - fallback.size_bytes_without) / 1e6:+.2f} MB"
            if self.latency_ms and fallback.latency_ms_without:
                cost += f" and {self.latency_ms - fallback.latency_ms_without:+.2f} ms"
            remarks.append(
                f"all-int8 (mean error {_small(fallback.mean_error_without)}) broke or came near a limit of the gate "
                "on errors, changed decisions or lost flags, so "
                f"{len(fallback.layers)} layers stay in float, at a cost of {cost}: {', '.join(fallback.layers[:5])}"
                + (", and more in parity.json" if len(fallback.layers) > 5 else "")
            )
        if self.precision == "mixed":
            remarks.append(f"under {MIN_INT8_SHARE:.0%} of its multiply-accumulates are in int8: it is no int8 model")
        if self.alternative and (advice := self._other_precision(self.alternative)):
            remarks.append(advice)
        if self.raised and not self.raised.trained_for_int8:
            remarks.append(
                "`cofida-mobile distill MODEL PHOTOS --out RUN` trains a copy for int8, with no labels. "
                "`export --model RUN` holds that copy's files to this same model"
            )
        if self.audit.not_for_gpu:
            remarks.append(f"the GPU delegate leaves {', '.join(self.audit.not_for_gpu)} to the CPU")
        if self.unit_share == 0:
            remarks.append(f"none of it ran on this unit, so the verdict of {self.runtime} says nothing of the unit")
        if self.fp16_headroom < MIN_FP16_HEADROOM:
            remarks.append("its values come near fp16's limit, and may overflow on a GPU or the Neural Engine")
        if self.simulated:
            remarks.append("Core ML itself runs only on macOS; repeat the parity check there before you ship")
        return remarks

    def _other_precision(self, other: Alternative) -> str | None:
        exact, small = other.mean_error < self.agreement.mean_error, other.size_bytes < self.size_bytes
        if not (exact or small):
            return None
        better = exact and other.latency_ms and self.latency_ms and other.latency_ms < 1.1 * self.latency_ms
        return (
            f"`--precision {other.precision}` is {'the better file: as quick, and ' if better else ''}"
            f"{'more exact' if exact else 'smaller'} (mean error {_small(other.mean_error)}), "
            f"at {other.size_bytes / 1e6:.2f} MB" + (f" and {other.latency_ms:.2f} ms" if other.latency_ms else "")
        )

    def fault(self) -> str:
        """Why the verdict is not a pass."""
        if self.verdict == "inconclusive":
            flags, images = self.agreement.flags, self.agreement.images
            return (
                f"{self.file} on {self.title}: no verdict, because PyTorch flags {flags} of {images} images and "
                f"{MIN_EACH_SIDE} are needed on each side of the threshold. Give such photos with --data."
            )
        layer = f" First layer that diverges: {self.first_diverging_layer}." if self.first_diverging_layer else ""
        return f"{self.file} on {self.title}: {missed(self.checks)}.{layer}"


class Parity(Stored):
    """The verdicts on an export folder's files, as `parity.json` stores them.

    Attributes:
        reference: The identity of the checkpoint that the files are held to.
        positive: The classes whose probabilities sum to the score.
        threshold: The score from which a photo is flagged.
        threshold_verified: Whether that was shown to reach its sensitivity. If not, `threshold_reason` says why.
        terms: The model's terms of use.
        entries: One verdict, with its measurements, for each file and runtime.

    Example:
        >>> for entry in api.export("all").entries:
        ...     print(entry.file, entry.verdict, entry.agreement.mean_error)
    """

    format: int = 3
    reference: str
    positive: tuple[str, ...]
    threshold: float
    threshold_verified: bool = False
    threshold_reason: str | None = None
    terms: tuple[str, ...]
    entries: list[Entry]

    @property
    def passed(self) -> bool:
        return all(entry.verdict == "pass" for entry in self.entries)

    def grounds(self) -> str:
        """What the verdict rests on."""
        weakest = min((entry.photos for entry in self.entries), key=lambda photos: photos.real)
        if not weakest.real:
            return f"This rests on {weakest.generated} generated images, and on no real photo."
        return f"This rests on {weakest.real} real photos" + (
            f" and {weakest.generated} generated images." if weakest.generated else "."
        )

    def next_step(self, folder: str) -> str:
        """In Markdown. `folder` is the export folder, quoted for a shell."""
        if not self.passed:
            return "Mend the cause above, or choose another `--precision`, and export again."
        if any(entry.photos.generated for entry in self.entries):
            return f"Judge the files on 200 or more of your own photos: `cofida-mobile parity {folder} --data PHOTOS`"
        return f"Check them on a phone: `cofida-mobile parity {folder} --kit kit`, or `--serve --lan` for its browser"


def _small(value: float) -> str:
    return f"{value:.4f}" if value >= 0.0001 or value == 0 else f"{value:.0e}"
