"""Writing one back end's file, with ever more layers in float until it is safely inside the gate."""

import shutil
from functools import lru_cache
from pathlib import Path

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.choices import Precision
from cofida_mobile.quantization.simulation import Int8Plan
from cofida_mobile.utils.progress import note

from .backend import Backend
from .info import FloatFallback, ModelInfo
from .parity.budget import budget_share
from .parity.images import ImagePool
from .parity.judge import judge
from .parity.results import Entry
from .phone_model import ExportInput
from .variants import QuantizedVariants

SAFE_BUDGET_SHARE = 0.7
LEAST_SHARE = 1e-4  # of the sensitivity; below it, every layer stays in float


class Search:
    def __init__(self, checkpoint: Checkpoint, precision: Precision, pool: ImagePool) -> None:
        self._checkpoint, self._precision, self._pool = checkpoint, precision, pool
        self._variants = QuantizedVariants(checkpoint, pool, activations=precision == "int8")

    def write(self, backend: Backend, path: Path) -> list[Entry]:
        """Returns the judgement of the last file tried, which is then at `path`."""
        variants, precision, checkpoint = self._variants, self._precision, self._checkpoint
        writer_of, files = lru_cache(1)(backend.writer), []
        quantized = precision in ("int8", "w8")

        def attempt(export_input: ExportInput, fallback: FloatFallback | None = None) -> list[Entry]:
            shutil.rmtree(path, ignore_errors=True)
            info = ModelInfo.of(checkpoint.description, checkpoint.identity, precision, fallback, export_input.refitted)
            plan = (
                Int8Plan.of(export_input.graph, variants.ranges, fallback.layers if fallback else ())
                if quantized
                else None
            )
            writer_of(export_input).write(path, info, plan)
            files.append(judge(backend, path, checkpoint, export_input, self._pool))
            return files[-1]

        note(f"Writing {backend.file} in {precision}")
        entries = attempt(variants.with_float(()))
        if not quantized or self._safe(entries):
            return entries
        all_int8, measured = entries[0], self._budget_share(entries)

        # Sensitivity is a squared error, so the share that may remain goes with the square of the budget's.
        share, count = 1.0, variants.weighted_layers
        layers: tuple[str, ...] = ()
        while len(layers) < count:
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
            )
            if self._safe(entries := attempt(variants.with_float(layers), fallback)):
                break
            measured = self._budget_share(entries)
        return entries

    def _budget_share(self, entries: list[Entry]) -> float:
        return max(budget_share(entry.points, self._checkpoint.description.threshold.value) for entry in entries)

    def _safe(self, entries: list[Entry]) -> bool:
        """Generated images do not say how many photos lie near the threshold, and thousands leave no room for luck."""
        if any(entry.verdict == "fail" for entry in entries):
            return False
        first = entries[0]
        foretells = first.photos.generated <= first.photos.real <= len(first.points)
        return first.verdict == "inconclusive" or not foretells or self._budget_share(entries) <= SAFE_BUDGET_SHARE
