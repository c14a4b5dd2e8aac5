"""Writing one back end's file, with ever more layers in float until it is safely inside the gate."""

import shutil
from functools import cached_property
from pathlib import Path

from cofida_mobile.choices import Precision
from cofida_mobile.models import Student
from cofida_mobile.quantization.fallback import int8_share
from cofida_mobile.quantization.simulation import Int8Plan
from cofida_mobile.utils.progress import note

from .backend import Backend
from .info import FilePrecision, FloatFallback, ModelInfo
from .parity.budget import budget_share
from .parity.judge import Judge
from .parity.results import MIN_INT8_SHARE, Alternative, Entry
from .variants import QuantizedVariants

SAFE_BUDGET_SHARE = 0.7
LEAST_SHARE = 1e-4  # of the sensitivity; below it, every layer stays in float


class Search:
    def __init__(self, judge: Judge, precision: Precision, int8_copy: Student | None = None) -> None:
        """`int8_copy` is what `distill` trained to stand in for the reference."""
        self._judge, self._precision, self._description = judge, precision, judge.checkpoint.description
        self._copy = int8_copy if precision == "int8" else None

    def write(self, backend: Backend, path: Path) -> list[Entry]:
        """Returns the judgement of the last file tried, which is then at `path`."""
        if self._copy:
            copy = QuantizedVariants(self._judge.checkpoint, self._judge.pool, True, self._copy)
            if self._safe(entries := self._write(copy, backend, path, may_fall_back=False)):
                return entries
            note(
                f"The copy is not safely inside the gate (mean error {entries[0].agreement.mean_error:.4f}), so the "
                "file is made from the model itself. More `epochs` under [int8_copy] train a copy for longer"
            )
        return self._write(self._variants, backend, path)

    @cached_property
    def _variants(self) -> QuantizedVariants:
        return QuantizedVariants(self._judge.checkpoint, self._judge.pool, self._precision == "int8", None)

    def _write(
        self, variants: QuantizedVariants, backend: Backend, path: Path, may_fall_back: bool = True
    ) -> list[Entry]:
        """A copy may not fall back: its weights were trained under rounding, and in float are not the reference's."""
        precision, writer, files = self._precision, backend.writer(), []
        quantized = precision in ("int8", "w8")

        def attempt(fallback: FloatFallback | None = None, symmetric: bool = False) -> list[Entry]:
            shutil.rmtree(path, ignore_errors=True)
            export_input = variants.with_float(layers := fallback.layers if fallback else ())
            plan = Int8Plan.of(export_input.graph, variants.ranges, layers) if quantized else None
            stated: FilePrecision = precision
            if plan and plan.ranges and int8_share(export_input.student, export_input.graph, plan) < MIN_INT8_SHARE:
                stated = "mixed"
            info = ModelInfo.of(
                self._description, self._judge.checkpoint.identity, stated, fallback, export_input.refitted
            )
            with backend.converting(self._description.architecture.backbone):
                writer.write(export_input, path, info, plan.symmetric() if plan and symmetric else plan)
            files.append(self._judge(backend, path, export_input))
            return files[-1]

        note(f"Writing {backend.file} in {precision}")
        if precision == "int8" and backend.prefers_symmetric:
            if self._safe(entries := attempt(symmetric=True)):
                return self._beside_float(entries, backend, path)
            note("With symmetric activations it is not safely inside the gate; trying with any zero point")
        entries = attempt()
        all_int8, share, layers = entries[0], 1.0, tuple[str, ...]()
        measured, count = self._budget_share(entries), variants.weighted_layers
        while quantized and may_fall_back and not self._safe(entries) and len(layers) < count:
            # Sensitivity is a squared error, so the share that may remain goes with the square of the budget's.
            share *= min(0.6, (0.9 * SAFE_BUDGET_SHARE / max(measured, SAFE_BUDGET_SHARE)) ** 2)
            before, layers = layers, variants.fallback_layers(share if share > LEAST_SHARE else 0)
            if layers == before:
                continue
            note(f"It is not safely inside the gate; trying with {len(layers)} of {count} layers in float")
            fallback = FloatFallback(
                layers=layers,
                files_judged=len(files) + 1,
                mean_error_without=all_int8.agreement.mean_error,
                size_bytes_without=all_int8.size_bytes,
                latency_ms_without=all_int8.latency_ms,
                trained_for_int8=variants.trained_for_int8 or bool(self._copy),
            )
            measured = self._budget_share(entries := attempt(fallback))
        return self._beside_float(entries, backend, path)

    def _beside_float(self, entries: list[Entry], backend: Backend, path: Path) -> list[Entry]:
        """A mixed file may be slower and less exact than a plain float one, and its user must then be told."""
        if entries[0].precision != "mixed" or entries[0].verdict != "pass":
            return entries
        note("Much of it is in float, so an fp16 file is measured beside it")
        (scratch := path.parent / "fp16").mkdir(exist_ok=True)
        others = Search(self._judge, "fp16").write(backend, scratch / path.name)
        return [
            entry.changed(
                alternative=Alternative(
                    precision="fp16",
                    mean_error=other.agreement.mean_error,
                    size_bytes=other.size_bytes,
                    latency_ms=other.latency_ms,
                )
                if other.verdict == "pass"
                else None
            )
            for entry, other in zip(entries, others, strict=True)
        ]

    def _budget_share(self, entries: list[Entry]) -> float:
        return max(budget_share(entry.points, self._description.threshold.value) for entry in entries)

    def _safe(self, entries: list[Entry]) -> bool:
        """Generated images do not say how many photos lie near the threshold, and thousands leave no room for luck."""
        if any(entry.verdict == "fail" for entry in entries):
            return False
        first = entries[0]
        foretells = first.photos.generated <= first.photos.real <= len(first.points)
        return first.verdict == "inconclusive" or not foretells or self._budget_share(entries) <= SAFE_BUDGET_SHARE
