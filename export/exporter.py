"""`export` and `parity`: write, read back, judge, and publish only what passed."""

from functools import cache, partial
from pathlib import Path

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.choices import Precision, Target
from cofida_mobile.data import Dataset
from cofida_mobile.errors import InputError, ParityFailedError
from cofida_mobile.utils.interrupts import remembering_interrupts

from .backend import BACKENDS
from .folder import ExportFolder, write_results
from .parity.images import ImagePool
from .parity.judge import judge
from .parity.results import Entry, Parity
from .phone_model import ExportInput
from .search import Search


@remembering_interrupts()
def export(
    checkpoint: Checkpoint, target: Target, precision: Precision, data: Dataset | None, out: Path, overwrite: bool
) -> Parity:
    backends = [backend for backend in BACKENDS if target in (backend.name, "all")]
    for backend in backends:
        backend.require(writing=True)
    folder = ExportFolder(out)
    folder.check(checkpoint, overwrite)
    if not overwrite:
        folder.check_unchanged(checkpoint, backends)
    for entry in () if data else folder.failed_on_photos(checkpoint):
        if target in (entry.target, "all") and precision == entry.precision.replace("mixed", "int8"):
            raise InputError(
                f"{folder.failed}: this model's {entry.file} failed on real photos, which generated images cannot "
                "overrule; give photos with --data, or choose another --precision"
            )
    pool = ImagePool(checkpoint, data)
    search = Search(checkpoint, precision, pool)
    with folder.staging() as drafts:
        kept = [entry for entry in folder.earlier_entries(checkpoint) if target not in (entry.target, "all")]
        entries = [entry for backend in backends for entry in search.write(backend, drafts / backend.file)]
        parity = _parity(checkpoint, entries)
        if not parity.passed:
            write_results(folder.failed, parity)
            raise _failure(parity, f"No model was written. Report: {folder.failed / 'report.html'}")
        pool.history.save(checkpoint.identity)
        folder.publish(drafts, checkpoint, _parity(checkpoint, kept + entries))
    return parity


@remembering_interrupts()
def recheck(folder: ExportFolder, checkpoint: Checkpoint, data: Dataset | None) -> Parity:
    input_in = cache(partial(ExportInput.of, checkpoint.student))
    pool = ImagePool(checkpoint, data)
    with folder.staging():
        backends = folder.backends()
        entries = []
        for backend in backends:
            path = folder.path / backend.file
            entries += judge(backend, path, checkpoint, input_in(backend.info(path).precision == "int8"), pool)
        parity = _parity(checkpoint, entries)
        failed = {entry.target for entry in entries if entry.verdict == "fail"}
        moved = [f"Moved {backend.file} to {folder.reject(backend)}." for backend in backends if backend.name in failed]
        if parity.passed or failed:  # with no verdict, the earlier one stands
            write_results(folder.path, parity)
        if not parity.passed:
            write_results(folder.failed, parity)
            raise _failure(parity, " ".join([*moved, f"Report: {folder.failed / 'report.html'}"]))
    return parity


def _parity(checkpoint: Checkpoint, entries: list[Entry]) -> Parity:
    description = checkpoint.description
    return Parity(
        reference=checkpoint.identity,
        positive=description.task.positive,
        threshold=description.threshold.value,
        threshold_verified=description.threshold.verified,
        threshold_reason=description.threshold.reason,
        terms=description.terms,
        entries=entries,
    )


def _failure(parity: Parity, outcome: str) -> ParityFailedError:
    faults = [entry.fault() for entry in parity.entries if entry.verdict != "pass"]
    return ParityFailedError("\n".join([*faults, outcome]), parity)
