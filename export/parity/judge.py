"""Run a saved file on every runtime at hand, and hold its predictions against the reference's."""

from pathlib import Path

import numpy as np

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.description import Description, Probabilities
from cofida_mobile.errors import InputError
from cofida_mobile.inference.batches import map_batches
from cofida_mobile.utils.files import sha256

from ..backend import Backend
from ..phone_model import ExportInput
from . import gate, layers
from .images import ImagePool, Images
from .results import MIN_INT8_SHARE, Entry, Photos, Point

TRACED_IMAGES = 6
MAX_POINTS = 1500


def judge(
    backend: Backend, path: Path, checkpoint: Checkpoint, export_input: ExportInput, pool: ImagePool
) -> list[Entry]:
    description, images = checkpoint.description, pool.judged
    info, audit = backend.info(path), backend.audit(path)
    if info.identity != checkpoint.identity:
        raise InputError(f"{path}: exported from the model {info.identity}, but the reference is {checkpoint.identity}")
    # An app decides by the file's own threshold and classes, so they are part of its prediction.
    same_info = info.decides_as(description)
    described = gate.Check(name="faults in its metadata", value=not same_info, limit="≤ 0", passed=same_info)
    traced = np.argsort(description.task.scores(images.reference))[
        np.linspace(0, len(images) - 1, TRACED_IMAGES, dtype=int)
    ]
    trace = layers.trace(export_input, backend.tracer(path), [images[index] for index in traced])
    # A refitted file's layers differ from the reference's by design, and the copy it came from is not kept.
    by_layer = trace.errors if export_input.refitted == info.refitted else {}
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]

    entries = []
    for runtime in backend.runtimes(path):
        predictions, retake = outputs = map_batches(runtime.outputs, images.each(f"Running {runtime.title}"))
        agreement = gate.Agreement.of(description, images.reference, predictions)
        checks = [*gate.checks(agreement, info.precision), described]
        if description.architecture.retake:
            spoilt = pool.spoilt()
            wanted = np.concatenate([images.outputs.retake, spoilt.outputs.retake])
            found = np.concatenate([retake, map_batches(runtime.outputs, spoilt.generated).retake])
            checks += gate.retake_checks(wanted, found, info.precision)
        verdict = gate.verdict(agreement, checks)
        errors = by_layer | {layers.HEAD: layers.relative_error(np.hstack(images.outputs), np.hstack(outputs))}
        entries.append(
            Entry(
                target=backend.name,
                runtime=runtime.name,
                simulated=runtime.simulated,
                file=backend.file,
                sha256=sha256(path),
                precision="mixed" if info.precision == "int8" and audit.int8_share < MIN_INT8_SHARE else info.precision,
                verdict=verdict,
                photos=Photos(real=len(images.real), generated=len(images.generated), left_out=pool.left_out),
                agreement=agreement,
                checks=checks,
                first_diverging_layer=layers.first_diverging(errors, info.precision) if verdict == "fail" else None,
                layer_errors=errors,
                size_bytes=sum(file.stat().st_size for file in files),
                latency_ms=runtime.latency_ms(images[0]),
                fp16_headroom=trace.fp16_headroom,
                audit=audit,
                raised=info.raised,
                points=_points(description, images, predictions),
            )
        )
    return entries


def _points(description: Description, images: Images, predictions: Probabilities) -> list[Point]:
    """Changed decisions first, then the rest as far as there is room; sorted, so that no photo can be traced."""
    wanted, got = description.task.scores(images.reference), description.task.scores(predictions)
    same = description.flags(images.reference) == description.flags(predictions)
    shuffled = np.random.default_rng(0).permutation(len(wanted))
    kept = shuffled[np.argsort(same[shuffled], kind="stable")][:MAX_POINTS]
    return [
        Point(
            reference=round(wanted[i], 7),
            exported=round(got[i], 7) if np.isfinite(got[i]) else None,
            real=i < len(images.real),
        )
        for i in kept[np.argsort(wanted[kept])]
    ]
