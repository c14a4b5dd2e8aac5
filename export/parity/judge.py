"""Run a saved file on every runtime at hand, and hold its predictions against the reference's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.errors import InputError
from cofida_mobile.inference.batches import concatenated, map_batches
from cofida_mobile.utils.files import sha256

from ..backend import Backend, FileOutputs, Runtime
from ..info import ModelInfo
from ..phone_model import ExportInput
from . import gate, layers
from .evidence import Evidence
from .images import ImagePool
from .results import MIN_INT8_SHARE, Entry, Photos, Point

TRACED_IMAGES = 6
MAX_POINTS = 1500


@dataclass(frozen=True)
class Judge:
    """A verdict rests on this run's images, and on every real photo that the same bytes were judged on before."""

    checkpoint: Checkpoint
    pool: ImagePool
    folder: Path
    earlier: Sequence[Entry]  # the verdicts that the folder records
    _evidence: dict[str, Evidence] = field(default_factory=dict)

    def __call__(self, backend: Backend, path: Path, export_input: ExportInput) -> list[Entry]:
        description, images, digest = self.checkpoint.description, self.pool.judged, sha256(path)
        info, audit = backend.info(path), backend.audit(path)
        if info.identity != self.checkpoint.identity:
            raise InputError(
                f"{path}: exported from the model {info.identity}, but the reference is {self.checkpoint.identity}"
            )
        ranked = np.argsort(description.task.scores(images.reference))
        traced = ranked[np.linspace(0, len(images) - 1, TRACED_IMAGES, dtype=int)]
        trace = layers.trace(export_input, backend.tracer(path), [images[index] for index in traced])
        # A refitted file's layers differ from the reference's by design, and the copy it came from is not kept.
        by_layer = trace.errors if export_input.refitted == info.refitted else {}
        files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
        # An app reads the outputs by the file's own metadata, so that is part of its prediction.
        stated = [gate.Check(name=fault, value=1, limit="", passed=False) for fault in info.faults(description)]
        fits = [gate.headroom_check(trace.fp16_headroom)] if info.precision in ("fp16", "w8") else []

        entries = []
        for runtime in backend.runtimes(path):
            outputs = map_batches(runtime.outputs, images.each(f"Running {runtime.title}"))
            now = np.column_stack(gate.compared(description, images.reference, outputs.probabilities))
            known = self._with_earlier(digest, runtime, now, outputs, info)
            rows, real = self._rows(known.rows(runtime.name), now)
            agreement, checks = self._agreement(rows), [*self._other_checks(known.findings(runtime.name), info), *fits]
            alone = [*checks, *stated, gate.gross_check(self._agreement(now))]
            checks = [*gate.checks(agreement, info.asked_for), *checks]
            if real > len(images.real):
                checks.append(alone[-1])
            errors = by_layer | {
                layers.HEAD: layers.relative_error(np.hstack(images.outputs), np.hstack(outputs.grounds))
            }
            diverges = not all(check.passed for check in checks)
            entry = Entry(
                target=backend.name,
                runtime=runtime.name,
                simulated=runtime.simulated,
                unit_share=runtime.share,
                file=backend.file,
                sha256=digest,
                precision="mixed" if info.precision == "int8" and audit.int8_share < MIN_INT8_SHARE else info.precision,
                verdict=gate.verdict(agreement, [*checks, *stated]),
                photos=Photos(real=real, generated=len(rows) - real, left_out=self.pool.left_out),
                agreement=agreement,
                checks=[*checks, *stated],
                first_diverging_layer=layers.first_diverging(errors, info.asked_for) if diverges else None,
                layer_errors=errors,
                size_bytes=sum(file.stat().st_size for file in files),
                latency_ms=runtime.latency_ms(images[0]),
                fp16_headroom=trace.fp16_headroom,
                audit=audit,
                raised=info.raised,
                points=_points(rows, real, description.threshold.value),
            )
            entries.append(self._or_stronger(entry) if all(check.passed for check in alone) else entry)
        return entries

    def keep_evidence(self, entries: Sequence[Entry]) -> None:
        for digest in {entry.sha256 for entry in entries} & self._evidence.keys():
            self._evidence[digest].save(self.folder)

    def _agreement(self, rows: NDArray) -> gate.Agreement:
        return gate.Agreement.of_scores(rows[:, 0], rows[:, 1], rows[:, 2], self.checkpoint.description.threshold.value)

    def _with_earlier(
        self, digest: str, runtime: Runtime, now: NDArray, outputs: FileOutputs, info: ModelInfo
    ) -> Evidence:
        """Adds this run to what is known of the file. A retake check is also run on spoilt copies of some images."""
        description, judged = self.checkpoint.description, self.pool.judged
        made, wanted = list(judged.generated), judged.outputs.retake
        if description.architecture.retake:
            spoilt = self.pool.spoilt()
            outputs = concatenated([outputs, map_batches(runtime.outputs, spoilt.generated)])
            made, wanted = [*made, *spoilt.generated], np.concatenate([wanted, spoilt.outputs.retake])
        decided = np.column_stack([np.zeros(len(wanted)), np.nan_to_num(outputs.decision)]).argmax(axis=1) - 1
        wrong = gate.misdecided(description, outputs.grounds, decided) if info.decisions else np.zeros(len(wanted))
        findings = np.column_stack([gate.retake_findings(wanted, outputs.retake), wrong])
        known = self._evidence.get(digest) or Evidence.find(digest, self.folder)
        self._evidence[digest] = known.adding(runtime.name, judged.real, made, now[: len(judged.real)], findings)
        return self._evidence[digest]

    def _rows(self, real: NDArray, now: NDArray) -> tuple[NDArray, int]:
        """The rows of all real photos and, while those are too few, of the generated images; and how many are real."""
        enough = len(real) and self._agreement(real).enough
        return real if enough else np.vstack([real, now[len(self.pool.judged.real) :]]), len(real)

    def _other_checks(self, findings: NDArray, info: ModelInfo) -> list[gate.Check]:
        retakes = self.checkpoint.description.architecture.retake
        return [
            *(gate.retake_checks(findings[:, :-1], info.asked_for) if retakes else ()),
            *([gate.decision_check(findings[:, -1])] if info.decisions else ()),
        ]

    def _or_stronger(self, entry: Entry) -> Entry:
        """A recorded verdict stands until more real photos are known than it rests on, or the same ones are run."""
        for earlier in self.earlier:
            same = (earlier.sha256, earlier.runtime) == (entry.sha256, entry.runtime)
            if same and len(self.pool.judged.real) < earlier.photos.real >= entry.photos.real:
                return earlier
        return entry


def _points(rows: NDArray, real: int, threshold: float) -> list[Point]:
    """Changed decisions first, then the rest as far as there is room; sorted, so that no photo can be traced."""
    wanted, got, _ = rows.T
    same = (wanted >= threshold) == (got >= threshold)
    shuffled = np.random.default_rng(0).permutation(len(wanted))
    kept = shuffled[np.argsort(same[shuffled], kind="stable")][:MAX_POINTS]
    return [
        Point(reference=round(wanted[i], 7), exported=round(got[i], 7) if np.isfinite(got[i]) else None, real=i < real)
        for i in kept[np.argsort(wanted[kept])]
    ]
