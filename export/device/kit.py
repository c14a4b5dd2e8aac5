"""The parity kit, which is the same for every platform: photo files, their prepared pixels, PyTorch's predictions."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.data import Dataset, Sample
from cofida_mobile.description import DECISIONS, RETAKE, RETAKE_REASONS, Probabilities
from cofida_mobile.errors import InputError
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import Pixels, read_photo
from cofida_mobile.imaging.spoiling import spoil
from cofida_mobile.inference.batches import map_batches
from cofida_mobile.utils.files import sha256, write_atomically
from cofida_mobile.utils.interrupts import uninterrupted
from cofida_mobile.utils.progress import note, track
from cofida_mobile.utils.records import Record, Stored
from cofida_mobile.utils.threads import in_threads

from ..folder import ExportFolder
from ..parity.gate import CLEAR_MARGIN, CLEAR_RETAKE, MIN_EACH_SIDE, MIN_IMAGES
from ..parity.images import ImagePool, Images
from . import photo_files

MANIFEST = "kit.json"
MAX_REAL = 500  # the kit travels to a phone
_SEED = 3


class KitImage(Record):
    file: str  # this and `pixels` are relative to the kit's folder
    pixels: str  # size×size×3 bytes of RGB, row by row
    kind: str
    real: bool
    reference: tuple[float, ...]  # PyTorch's probabilities
    must_flag: bool  # a clear flag, which a runner's own test can insist on
    decision: str | None = None  # PyTorch's, where it is clear enough that rounding must not change it


class Kit(Stored):
    """What `kit.json` holds: each image of a parity kit, with PyTorch's prediction. It names none of the user's files.

    Example:
        >>> kit = api.parity_kit("exported", "kit", data="photos/")
        >>> print(kit.id, len(kit.images), kit.real)
    """

    format: int = 2
    id: str
    reference: str  # the checkpoint's identity
    models: dict[str, str]  # file → SHA-256
    size: int
    classes: tuple[str, ...]
    images: tuple[KitImage, ...]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), path)

    @property
    def predictions(self) -> Probabilities:
        return np.array([image.reference for image in self.images])

    @property
    def real(self) -> int:
        return sum(image.real for image in self.images)


def read_pixels(folder: Path) -> Pixels:
    """The prepared pixels of all of a kit's images."""
    kit = Kit.read(folder / MANIFEST)
    flat = np.stack([np.fromfile(folder / image.pixels, np.uint8) for image in kit.images])
    return flat.reshape(-1, kit.size, kit.size, 3)


def records(folder: ExportFolder) -> Path:
    """Where an export keeps the manifest of each of its kits, and each device's verdict."""
    return folder.path / "devices"


def manifest_path(folder: ExportFolder, kit_id: str) -> Path:
    return records(folder) / f"kit-{kit_id}.json"


def write_kit(folder: ExportFolder, checkpoint: Checkpoint, data: Dataset | None, out: Path, overwrite: bool) -> Kit:
    _check_place(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kit-", dir=out.parent) as drafts:
        draft = Path(drafts, "new")
        draft.mkdir(mode=0o700 if data else 0o777)
        images = _write_images(draft, checkpoint, _with_spoilt(_choose(checkpoint, data), checkpoint))
        kit = Kit(
            id="",
            reference=checkpoint.identity,
            models={backend.file: sha256(folder.path / backend.file) for backend in folder.backends()},
            size=checkpoint.description.preprocessing.size,
            classes=checkpoint.description.task.classes,
            images=images,
        )
        kit = kit.changed(id=hashlib.sha256(kit.model_dump_json().encode()).hexdigest()[:16])
        for path in (draft / MANIFEST, manifest_path(folder, kit.id)):
            write_atomically(path, kit.model_dump_json() + "\n")
        _check_place(out, overwrite)  # it may have filled meanwhile
        with uninterrupted():
            if out.exists():
                out.rename(Path(drafts, "old"))
            draft.rename(out)
    if kit.real:
        note(f"The kit holds {kit.real} of your photos, without their names and metadata.")
    return kit


def _check_place(out: Path, overwrite: bool) -> None:
    """Even `overwrite` replaces only a kit, and only one to which nothing was added."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / MANIFEST).is_file():
        raise InputError(f"{out}: exists, and is not a parity kit; name a new folder")
    if not overwrite:
        raise InputError(f"{out}: already holds a parity kit; name another folder, or add --overwrite")
    ours = {MANIFEST, *(name for image in Kit.read(out / MANIFEST).images for name in (image.file, image.pixels))}
    for path in out.rglob("[!.]*"):
        if path.is_file() and path.relative_to(out).as_posix() not in ours:
            raise InputError(f"{path}: not part of the kit that --overwrite would replace; move it away first")


def _choose(checkpoint: Checkpoint, data: Dataset | None) -> Images:
    whole_frames = data.having(replace(sample, box=None) for sample in data.samples) if data else None
    images = ImagePool(checkpoint, whole_frames).judged
    # Some browsers read no HEIC, and the other images must then suffice for a verdict.
    heic = sum(sample.path.suffix.lower() in (".heic", ".heif", ".hif") for sample in images.real[:MAX_REAL])
    if len(images.real) > MAX_REAL:
        note(f"A kit holds at most {MAX_REAL} photos, so it takes that many of the {len(images.real)}.")
    elif not (heic or (images.real and images.generated)):
        return images
    # Stored as a file, a generated image may cross the threshold, so each side gets some to spare.
    real = sorted(images.real, key=lambda sample: sample.digest)[:MAX_REAL]
    return Images.filled(checkpoint, real, MIN_IMAGES + heic, 2 * MIN_EACH_SIDE + heic, _SEED)


def _with_spoilt(images: Images, checkpoint: Checkpoint) -> Images:
    """Generated images that should get a retake, for each reason, since no good photo would try that decision."""
    reasons = 2 * RETAKE_REASONS if checkpoint.description.architecture.retake else ()
    good, random = (
        random_lesions(2 * len(RETAKE_REASONS), checkpoint.description.preprocessing.size),
        np.random.default_rng(_SEED),
    )
    return replace(
        images, generated=[*images.generated, *(spoil(*job, random) for job in zip(good, reasons, strict=False))]
    )


def _write_images(folder: Path, checkpoint: Checkpoint, images: Images) -> tuple[KitImage, ...]:
    description, count = checkpoint.description, len(images.real) + len(images.generated)
    for part in ("photos", "pixels"):
        (folder / part).mkdir(parents=True)

    def write(index: int) -> tuple[str, str, Pixels]:
        file, kind = _write_photo(folder, index, images.real, images.generated)
        # Read back, so that the reference is the prediction to this very file.
        pixels = read_photo(folder / file, description.preprocessing.size)
        (folder / _pixels_file(index)).write_bytes(pixels.tobytes())
        return file, kind, pixels

    written = track(in_threads(write, range(count)), "Writing the kit", count)
    files, kinds, pixels = zip(*written, strict=True)
    predictions, retake = outputs = map_batches(checkpoint.outputs, pixels)
    decisions = description.decisions(outputs)
    sure = (decisions == RETAKE) | (
        np.abs(description.task.scores(predictions) - description.threshold.value) > CLEAR_MARGIN
    )
    if retake.size:
        sure &= np.abs(retake[:, 0] - retake[:, 1:].max(axis=1)) > CLEAR_RETAKE
    clear = description.task.scores(predictions) > description.threshold.value + CLEAR_MARGIN
    return tuple(
        KitImage(
            file=files[index],
            pixels=_pixels_file(index),
            kind=kinds[index],
            real=index < len(images.real),
            reference=predictions[index].tolist(),
            must_flag=bool(clear[index]),
            decision=DECISIONS[decisions[index]] if sure[index] else None,
        )
        for index in range(count)
    )


def _write_photo(folder: Path, index: int, real: Sequence[Sample], generated: Sequence[Pixels]) -> tuple[str, str]:
    """Returns the file's name in the kit, and its kind."""
    if index < len(real):
        suffix, content = photo_files.without_metadata(real[index].path)
        (folder / (file := f"photos/{index:04}{suffix}")).write_bytes(content)
        return file, f"real {suffix} photo"
    kind = photo_files.kind_for(index - len(real))
    file = f"photos/{index:04}{kind.suffix}"
    (folder / file).write_bytes(photo_files.encode(generated[index - len(real)], kind, seed=index))
    return file, kind.name


def _pixels_file(index: int) -> str:
    return f"pixels/{index:04}.rgb"
