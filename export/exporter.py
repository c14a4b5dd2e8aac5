"""`export` and `parity`: write, read back, judge, and publish only what passed."""

import shutil
from functools import cache, partial
from pathlib import Path

from cofida_mobile.checkpoint import Checkpoint, original_of
from cofida_mobile.choices import Precision, Target
from cofida_mobile.data import Dataset
from cofida_mobile.errors import InputError, ParityFailedError
from cofida_mobile.utils.interrupts import remembering_interrupts
from cofida_mobile.utils.progress import note

from .backend import BACKENDS, Backend
from .folder import ExportFolder
from .info import asked_for
from .parity.images import ImagePool
from .parity.judge import Judge
from .parity.results import Entry, Parity
from .phone_model import ExportInput
from .search import Search

MUCH_FEWER = 0.7  # a search sets up to a quarter of the photos aside


@remembering_interrupts()
def export(
    checkpoint: Checkpoint, target: Target, precision: Precision, data: Dataset | None, out: Path, overwrite: bool
) -> Parity:
    backends = [backend for backend in BACKENDS if target in (backend.name, "all")]
    for backend in backends:
        backend.require(writing=True)
    int8_copy = checkpoint.student if checkpoint.description.copy_of else None
    checkpoint = original_of(checkpoint)
    folder = ExportFolder(out)
    folder.check(checkpoint, overwrite)
    if not overwrite:
        folder.check_unchanged(checkpoint, backends)
    failures = [
        entry
        for entry in folder.failed_on_photos(checkpoint)
        if target in (entry.target, "all") and precision == asked_for(entry.precision)
    ]
    if failures and not data:
        raise _overruling(folder, failures[0], "generated images")
    judge = Judge(checkpoint, ImagePool(checkpoint, data), out, folder.recorded(checkpoint))
    search = cache(partial(Search, judge, precision, int8_copy))

    def written(backend: Backend, draft: Path) -> list[Entry]:
        """A file that real photos have vouched for is judged further, and not traded for one that they have not."""
        path, known = (
            folder.path / backend.file,
            [e for e in folder.earlier_entries(checkpoint) if e.target == backend.name],
        )
        if not (overwrite or int8_copy) and any(entry.photos.real for entry in known):
            info = backend.info(path)
            if info.asked_for == precision and info.decisions:
                note(f"{backend.file} is here already and has passed on real photos, so it is judged and not replaced")
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)
                entries = judge(backend, draft, ExportInput.of(checkpoint.student, precision == "int8"))
                if any(entry.verdict == "fail" for entry in entries):
                    note(f"Moved {backend.file} to {folder.reject(backend)}.")
                return entries
        return search().write(backend, draft)

    with folder.staging() as drafts:
        kept = [entry for entry in folder.earlier_entries(checkpoint) if target not in (entry.target, "all")]
        entries = [entry for backend in backends for entry in written(backend, drafts / backend.file)]
        parity = _parity(checkpoint, entries)
        judge.keep_evidence(entries)
        if not parity.passed:
            folder.record_failure(checkpoint, parity)
            raise _failure(parity, f"No model was written. Report: {folder.failed / 'report.html'}")
        for failure in failures:
            real = min(entry.photos.real for entry in entries if entry.target == failure.target)
            if real < MUCH_FEWER * failure.photos.real:
                raise _overruling(folder, failure, f"{real} photos")
        judge.pool.history.save(checkpoint.identity)
        folder.publish(drafts, checkpoint, _parity(checkpoint, kept + entries))
    return parity


@remembering_interrupts()
def recheck(folder: ExportFolder, checkpoint: Checkpoint, data: Dataset | None) -> Parity:
    """With photos, a file that was moved to `failed/` is judged too, and comes back if all its evidence now passes."""
    input_in = cache(partial(ExportInput.of, checkpoint.student))
    judge = Judge(checkpoint, ImagePool(checkpoint, data), folder.path, folder.recorded(checkpoint))
    with folder.staging() as drafts:
        entries, moved = [], []
        for backend in BACKENDS:
            path = folder.path / backend.file
            rejected = folder.rejected(backend, checkpoint) if data and not path.exists() else None
            if rejected:
                path = drafts / backend.file
                (shutil.copytree if rejected.is_dir() else shutil.copyfile)(rejected, path)
            if not path.exists():
                continue
            entries += (found := judge(backend, path, input_in(backend.info(path).asked_for == "int8")))
            verdicts = {entry.verdict for entry in found}
            if rejected and verdicts == {"pass"}:
                folder.restore(backend, rejected)
            elif "fail" in verdicts and not rejected:
                moved.append(f"Moved {backend.file} to {folder.reject(backend)}.")
        if not entries:
            raise InputError(f"{folder.path}: its files failed; to judge them again, give more photos with --data")
        parity = _parity(checkpoint, entries)
        judge.keep_evidence(entries)
        if parity.passed or any(
            entry.verdict == "fail" for entry in entries
        ):  # with no verdict, the earlier one stands
            folder.describe(checkpoint, parity)
        if not parity.passed:
            folder.record_failure(checkpoint, parity)
            raise _failure(parity, " ".join([*moved, f"Report: {folder.failed / 'report.html'}"]))
    return parity


def _overruling(folder: ExportFolder, failure: Entry, evidence: str) -> InputError:
    return InputError(
        f"{folder.failed}: this model's {failure.file} failed on real photos ({failure.photos.real}), which {evidence} "
        "cannot overrule; give at least as many with --data, or choose another --precision"
    )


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
