"""`distill` of a student: a copy that learns, under int8 rounding, to answer as the float model does. No labels."""

from dataclasses import replace

from ..checkpoint import Checkpoint
from ..data import Dataset
from ..data.history import History
from ..data.splits import lesions
from ..decision.threshold import carried_over
from ..errors import InputError
from ..recipe import Recipe, Schedule
from .hardware import create_accelerator
from .loop import Stage, fit
from .photos import TrainingPhotos, cached_sizes
from .pipeline import Run
from .run_folder import RunFolder, inputs_of
from .stages.qat import MAX_STEPS, fit_for_int8

MIN_LESIONS = 32
BATCH = 8
VALIDATION_SHARE = 8  # one in so many


def train_int8_copy(original: Checkpoint, data: Dataset, folder: RunFolder, recipe: Recipe, overwrite: bool) -> Run:
    """The run keeps the original as its teacher, and `export` holds the copy's files to that."""
    known, history = original.description, History.find(original.path, original.identity)
    if original.path.resolve() == folder.student.resolve() or known.copy_of:
        raise InputError(f"{original.path}: give the float model itself, and an --out that does not hold it")
    folder.check_free(overwrite)
    data = history.recognise(data, cached_sizes(known.preprocessing.size))
    units = sorted(lesions(data), key=lambda unit: data.samples[unit[0]].digest)
    if len(units) < MIN_LESIONS:
        raise InputError(f"{data.origin}: has {len(units)} lesions, and a copy needs {MIN_LESIONS}; 500 is better")
    data = data.having(
        replace(data.samples[index], split="train" if number % VALIDATION_SHARE else "val", concepts=())
        for number, unit in enumerate(units)
        for index in unit
    )
    recipe = recipe.changed(int8=recipe.int8_copy, batch_size=BATCH, weak=recipe.strong)
    inputs, epochs = inputs_of(data, recipe, f"copy {original.identity}"), []
    folder.check(inputs, overwrite)
    photos = TrainingPhotos(data, None, known.preprocessing.size)

    def run(stage: Stage, schedule: Schedule) -> None:
        epochs.extend(fit(stage, schedule, create_accelerator(), recipe.seed, folder.state(stage.name)))

    with folder.started(inputs, recipe, overwrite, keep=original.path) as writer:
        student = fit_for_int8(original.student, photos, recipe, run, MAX_STEPS).with_signature(None)
        student = student.described_as(student.description.inheriting(*data.terms))
        student = student.changed(copy_of=original.identity, threshold=carried_over(known.threshold), validation={})
        history += History.of(data.samples, "layers")  # so that parity does not judge them
        writer.record({"epochs": {"int8": epochs}})
        writer.keep_content(folder.teacher, original.path.read_bytes(), history)
        saved = writer.keep_network(folder.student, student, history)
    return Run(saved.path, saved.identity, known.protocol, known.threshold, {})
