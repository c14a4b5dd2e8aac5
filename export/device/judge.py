"""Hold a device's results against the kit's reference, twice: from the pixels, and from the photo files."""

import re
from collections import Counter

import numpy as np

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.choices import Precision
from cofida_mobile.description import Probabilities
from cofida_mobile.errors import CheckFailedError, ParityFailedError
from cofida_mobile.utils.files import sha256, write_atomically

from ..folder import ExportFolder
from ..parity.gate import MIN_SAME_DECISION, Agreement, Check
from .kit import Kit, manifest_path, records
from .results import Predictions, Results, UnitResults
from .verdict import DeviceVerdict, Fault, UnitCheck, UnitVerdict

# Levels of 0–255. Correct decoders differ by about 1 at most; Display P3 read as sRGB, by up to 5.
MAX_PIXEL_ERROR = 2.0
_ABSURD = 1e6  # beyond this a value counts as no number, so that sums of errors stay finite


def judge(folder: ExportFolder, checkpoint: Checkpoint, results: Results) -> DeviceVerdict:
    """Records the verdict in the folder, and raises unless it is a pass.

    No model is moved: the results come from code that we cannot see, and from one device among many.
    """
    precision = _precision_of_model(folder, checkpoint, results)
    kit = _kit(folder, checkpoint, results)
    _require_complete(kit, results)

    errors = np.array(results.pixel_errors, float)
    # Of the browsers only Safari reads HEIC, which is no fault of the page's.
    tried = ~(
        np.isnan(errors) & [image.file.endswith(".heic") and results.runtime == "LiteRT.js" for image in kit.images]
    )
    unread = {kit.images[index].file: "This browser does not read HEIC." for index in np.flatnonzero(~tried)}
    wrong = Counter(kit.images[index].kind for index in np.flatnonzero(tried & ~(np.abs(errors) <= MAX_PIXEL_ERROR)))
    kinds = Counter(image.kind for image in kit.images)
    # A model may shrug off a wrong crop or colour on these images, and not on a patient's.
    prepared = Check(name="photos prepared wrongly", value=wrong.total(), limit="≤ 0", passed=not wrong)

    def agreement(predictions: Predictions, rows: np.ndarray | slice = slice(None)) -> Agreement:
        return Agreement.of(
            checkpoint.description, kit.predictions[rows], _as_array(predictions, len(kit.classes))[rows]
        )

    units = [
        UnitVerdict(
            compute_unit=run.compute_unit,
            latency_ms=run.latency_ms,
            accelerated_share=run.accelerated_share,
            from_pixels=UnitCheck.of(agreement(run.from_pixels), precision, *_decision_checks(kit, run)),
            # Two correct decoders round differently, which a float file's limits leave no room for.
            from_files=UnitCheck.of(agreement(run.from_files, tried), "int8", prepared),
        )
        for run in results.runs
    ]
    verdicts = {stage.verdict for unit in units for stage in unit.stages.values()}
    measured = errors[np.isfinite(errors)]
    verdict = DeviceVerdict(
        device=results.device,
        runtime=results.runtime,
        simulated=results.simulated,
        file=results.model,
        sha256=results.sha256,
        kit=kit.id,
        photos={"real": kit.real, "generated": len(kit.images) - kit.real},
        verdict="fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass",
        at_fault=_at_fault(units, prepared),
        units=units,
        not_tried=results.not_tried | unread,
        largest_pixel_error=measured.max() if len(measured) else None,
        prepared_wrongly={kind: (count, kinds[kind]) for kind, count in wrong.items()},
    )
    name = re.sub(r"[^a-z0-9]+", "-", f"{results.runtime} {results.device}".lower())[:150].strip("-")
    record = records(folder) / f"verdict-{results.sha256[:8]}-{name}.json"
    write_atomically(record, verdict.model_dump_json(indent=1) + "\n")
    if verdict.verdict != "pass":
        raise ParityFailedError("\n".join([*verdict.faults(), f"No model was moved. Record: {record}"]), verdict)
    return verdict


def _precision_of_model(folder: ExportFolder, checkpoint: Checkpoint, results: Results) -> Precision:
    """Of the file that the device ran, which must be this folder's."""
    backend = next((backend for backend in folder.backends() if backend.file == results.model), None)
    if backend is None or sha256(folder.path / backend.file) != results.sha256:
        raise CheckFailedError(
            f"these results are for another model: {folder.path} holds no {results.model} with the SHA-256 "
            f"{results.sha256}"
        )
    info = backend.info(folder.path / backend.file)
    causes = "".join(f"; {fault}" for fault in info.faults(checkpoint.description))
    if causes or info.identity != checkpoint.identity:
        raise CheckFailedError(f"{folder.path / backend.file}: its metadata is not that of {folder.reference}{causes}")
    return info.asked_for


def _kit(folder: ExportFolder, checkpoint: Checkpoint, results: Results) -> Kit:
    if re.fullmatch("[0-9a-f]{16}", results.kit) and (path := manifest_path(folder, results.kit)).is_file():
        kit = Kit.read(path)
        if kit.reference == checkpoint.identity:
            return kit
    raise CheckFailedError(
        f"these results are for the kit {results.kit}, which was not written from the model in {folder.path}; "
        "write one with --kit and run it"
    )


def _require_complete(kit: Kit, results: Results) -> None:
    if not results.runs:
        reasons = "".join(f"\n  {unit}: {why}" for unit, why in results.not_tried.items())
        raise CheckFailedError(f"these results are incomplete: the model ran on no compute unit{reasons}")
    predictions = {
        f"{run.compute_unit}, {stage}": getattr(run, stage)
        for run in results.runs
        for stage in ("from_pixels", "from_files", "decisions")
        if getattr(run, stage) is not None
    }
    gaps = [
        f"{name} has {len(rows)} entries for {len(kit.images)} images"
        for name, rows in (*predictions.items(), ("pixel_errors", results.pixel_errors))
        if len(rows) != len(kit.images)
    ]
    if gaps:
        raise CheckFailedError("\n  ".join(["these results are incomplete:", *gaps]))


def _decision_checks(kit: Kit, run: UnitResults) -> list[Check]:
    """A file or a runner of an earlier format gives no decisions."""
    pairs = [
        (image.decision, said) for image, said in zip(kit.images, run.decisions or (), strict=False) if image.decision
    ]
    changed = sum(wanted != said for wanted, said in pairs)
    allowed = int((1 - MIN_SAME_DECISION) * len(pairs))
    return [
        Check(name="clear decisions changed", value=changed, limit=f"≤ {allowed}", passed=changed <= allowed)
    ] * bool(pairs)


def _as_array(predictions: Predictions, classes: int) -> Probabilities:
    """A prediction that is missing or has the wrong length becomes NaN, which the gate fails."""
    array = np.array([row if row and len(row) == classes else [None] * classes for row in predictions], float)
    return np.where(np.abs(array) < _ABSURD, array, np.nan)


def _at_fault(units: list[UnitVerdict], prepared: Check) -> list[Fault]:
    """Where a unit fails from the pixels, its failure from the files says nothing of the preparation."""
    faults: list[Fault] = []
    if any(unit.from_pixels.verdict == "fail" for unit in units):
        faults.append("model")
    if not prepared.passed or any(u.from_files.verdict == "fail" and u.from_pixels.verdict != "fail" for u in units):
        faults.append("preparation")
    return faults
