"""`export` and `parity`: write, read back, judge, and publish only what passed."""

import shutil
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.choices import Precision, Target
from cofida_mobile.data import Dataset
from cofida_mobile.errors import ParityFailedError
from cofida_mobile.progress import note
from cofida_mobile.quantization.simulation import Int8Plan

from .backend import BACKENDS, Backend
from .folder import ExportFolder, write_results
from .info import ModelInfo, Raised
from .parity.images import ImagePool
from .parity.judge import judge
from .parity.results import Entry, Parity
from .phone_model import Source
from .raising import layers_to_raise
from .refitting import Int8Forms


def export(
    checkpoint: Checkpoint, target: Target, precision: Precision, data: Dataset | None, out: Path, overwrite: bool
) -> Parity:
    backends = [backend for backend in BACKENDS if target in (backend.name, "all")]
    for backend in backends:
        backend.require(backend.to_write)
    folder = ExportFolder(out)
    folder.check(checkpoint, overwrite)
    student, pool = checkpoint.student, ImagePool(checkpoint, data)
    forms = Int8Forms(checkpoint, pool) if precision == "int8" else Source.of(student)
    with folder.staging() as drafts:
        kept = [entry for entry in folder.earlier_entries(checkpoint) if target not in (entry.target, "all")]
        entries = [
            entry
            for backend in backends
            for entry in _write_until_passed(backend, drafts / backend.file, checkpoint, forms, precision, pool)
        ]
        parity = _parity(checkpoint, entries)
        if not parity.passed:
            write_results(folder.failed, parity)
            raise _failure(parity, f"No model was written. Report: {folder.failed / 'report.html'}")
        pool.history.save(checkpoint.identity)
        folder.publish(drafts, checkpoint, _parity(checkpoint, kept + entries))
    return parity


def recheck(folder: ExportFolder, checkpoint: Checkpoint, data: Dataset | None) -> Parity:
    source_in = cache(partial(Source.of, checkpoint.student))
    pool = ImagePool(checkpoint, data)
    with folder.staging():
        backends = folder.backends()
        entries = []
        for backend in backends:
            path = folder.path / backend.file
            entries += judge(backend, path, checkpoint, source_in(backend.info(path).precision == "int8"), pool)
        parity = _parity(checkpoint, entries)
        failed = {entry.target for entry in entries if entry.verdict == "fail"}
        moved = [f"Moved {backend.file} to {folder.reject(backend)}." for backend in backends if backend.name in failed]
        if parity.passed or failed:  # with no verdict, the earlier one stands
            write_results(folder.path, parity)
        if not parity.passed:
            write_results(folder.failed, parity)
            raise _failure(parity, " ".join([*moved, f"Report: {folder.failed / 'report.html'}"]))
    return parity


def _write_until_passed(
    backend: Backend,
    path: Path,
    checkpoint: Checkpoint,
    forms: Int8Forms | Source,
    precision: Precision,
    pool: ImagePool,
) -> list[Entry]:
    """Each form wholly in int8, and then the faithful one with ever more layers in float."""

    writer_of = cache(backend.writer)

    def plan_of(source: Source, raised: Sequence[str] = ()) -> Int8Plan | None:
        ranges = source.student.description.ranges if precision == "int8" else {}
        return Int8Plan.of(source.graph, ranges, raised) if precision in ("int8", "w8") else None

    def attempt(source: Source, raised: Raised | None = None) -> list[Entry]:
        shutil.rmtree(path, ignore_errors=True)
        info = ModelInfo.of(checkpoint.description, checkpoint.identity, precision, raised, source.refitted)
        writer_of(source).write(path, info, plan_of(source, raised.layers if raised else ()))
        return judge(backend, path, checkpoint, source, pool)

    note(f"Writing {backend.file} in {precision}")
    missed = []
    for source in [forms] if isinstance(forms, Source) else forms:
        if not _missed(entries := attempt(source)):
            return entries
        missed.append(entries[0])
    source = forms if isinstance(forms, Source) else forms.faithful
    if (plan := plan_of(source)) is None:
        return entries
    best = min(missed, key=lambda entry: entry.agreement.mean_error)
    for count, layers in enumerate(layers_to_raise(source, plan, pool.set_aside()), len(missed) + 1):
        note(f"It missed the gate; trying with {len(layers)} of {len(source.graph.weighted)} layers in float")
        raised = Raised(
            layers=layers,
            files_judged=count,
            mean_error_without=best.agreement.mean_error,
            size_bytes_without=best.size_bytes,
            latency_ms_without=best.latency_ms,
        )
        if not _missed(entries := attempt(source, raised)):
            break
    return entries


def _missed(entries: list[Entry]) -> bool:
    return any(entry.verdict == "fail" for entry in entries)


def _parity(checkpoint: Checkpoint, entries: list[Entry]) -> Parity:
    description = checkpoint.description
    return Parity(
        reference=checkpoint.identity,
        positive=description.task.positive,
        threshold=description.threshold.value,
        terms=description.terms,
        entries=entries,
    )


def _failure(parity: Parity, outcome: str) -> ParityFailedError:
    faults = [entry.fault() for entry in parity.entries if entry.verdict != "pass"]
    return ParityFailedError("\n".join([*faults, outcome]), parity)
