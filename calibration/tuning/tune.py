"""`tune`: pick the case, adapt, and keep the result only if it is no worse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cofida_mobile.checkpoint import Checkpoint, identity_of
from cofida_mobile.data import Dataset
from cofida_mobile.data.history import History
from cofida_mobile.data.labels import with_negatives
from cofida_mobile.decision.threshold import carried_over, support
from cofida_mobile.description import RETAKE, Description
from cofida_mobile.errors import CheckFailedError, InputError
from cofida_mobile.evaluation.paired import DecisionChanges
from cofida_mobile.models import Student
from cofida_mobile.recipe import Recipe
from cofida_mobile.training.photos import TrainingPhotos, cached_sizes
from cofida_mobile.training.post_hoc import statistics_of, with_retake_check
from cofida_mobile.training.pretraining import Pretrained
from cofida_mobile.training.run_folder import RunFolder, RunWriter, inputs_of
from cofida_mobile.utils.progress import note
from cofida_mobile.utils.threads import in_threads

from ..appearance import NEW_CAMERA, distance
from ..pairs import Pairs
from ..profile import META_DOMAINS, Profile
from ..survey import examine, make_profile, outliers
from .adaptation import CORRECTION, Adaptation, outputs
from .camera_simulator import CameraSimulator
from .from_pairs import fit_to_pairs
from .inputs import MIN_PHOTOS, choose_task, of_new_camera, source_photos, target_photos, too_few
from .new_classes import with_task
from .outcome import Adapted, Case, PairsBeforeAfter, Tuned
from .report import render

MAX_RETAKES = 0.1  # beyond this share of the camera's own photos, the retake check has to learn the camera
COUNTED_PHOTOS = 1000


@dataclass(frozen=True)
class Request:
    """What the user asks of `tune`, besides the photos."""

    profiles: Sequence[Profile]
    positive: Sequence[str]
    negative: Sequence[str]
    every_class: bool
    domain: str | None
    start: Pretrained | None
    new_sensitivity: bool


@dataclass(frozen=True)
class Tuner:
    model: Checkpoint
    folder: RunFolder
    recipe: Recipe
    overwrite: bool

    def __post_init__(self) -> None:
        if self.model.path.resolve() == self.folder.student.resolve():
            raise InputError(f"{self.folder.path}: holds the model that is being tuned; choose another --out")
        self.folder.check_free(self.overwrite)

    def to_pairs(self, new: Dataset, old_camera: Dataset) -> Tuned:
        old, known = self.model.student, self.model.description
        history = History.find(self.model.path, self.model.identity)
        pairs = Pairs.of(new, old_camera, old)
        inputs = inputs_of(Dataset.joined([new, old_camera]), self.recipe, self.model.identity)
        self.folder.check(inputs, self.overwrite)
        target = TrainingPhotos(new.having(pairs.samples).all_in("train"), None, known.preprocessing.size)
        with self.folder.started(inputs, self.recipe, self.overwrite) as writer:
            student, held_out = fit_to_pairs(old, pairs, self.recipe.seed)
            judged = PairsBeforeAfter.of(known, outputs(old, pairs.old), outputs(old, pairs.new), held_out)
            gains = judged.worse or judged.score_gap.change < 0
            adapted = Adapted(student, CORRECTION, pairs=judged) if gains else Adapted(old, None, pairs=judged)
            profile = pairs.profile(known, judged.before, None, META_DOMAINS)[0]
            used = History.of(target.cache.samples, "val")
            return self._finish(
                writer, "pairs", adapted, target, [profile], history, used, new.terms + old_camera.terms
            )

    def to_photos(self, data: Dataset, source: Dataset | None, request: Request) -> Tuned:
        old, known, start = self.model.student, self.model.description, request.start
        history = History.find(self.model.path, self.model.identity) + (start.history if start else History())
        data = of_new_camera(data, request.domain, fleet=len(request.profiles) > 1)
        task = choose_task(data, known.task, request.positive, request.negative, request.every_class)
        size = known.preprocessing.size
        data = target_photos(with_negatives(data, task, request.negative), history, cached_sizes(size))
        source = source and source_photos(with_negatives(source, task, request.negative), known, task, history, data)
        case = self._case(data, source, request)
        given = data.having([*data.samples, *(source.samples if source else ())])
        profiles = [profile.model_dump_json() for profile in request.profiles]
        inputs = inputs_of(given, self.recipe, f"{self.model.identity} {start and start.identity} {task} {profiles}")
        self.folder.check(inputs, self.overwrite)
        note(f"Case: {case}." + (f" Classes: {', '.join(task.classes)}." if case == "labelled" else ""))

        target = TrainingPhotos(data, task, size)
        if case == "labelled":
            note(support(task, target.classes, target.lesions, self.recipe.sensitivity, "These photos"))
        cameras = _checked(request.profiles, _survey(target, known))
        simulator = CameraSimulator(TrainingPhotos(source, task, size), cameras, known) if source else None
        adaptation = Adaptation(old, target, simulator, self.recipe, start, self.folder)
        terms = [*data.terms, *(source.terms if source else ()), *(start.terms if start else ())]
        with self.folder.started(inputs, self.recipe, self.overwrite) as writer:
            used = History.of(given.samples)
            if case == "labelled":
                seen = np.array([use == "train" for use in history.uses(data)])
                adapted = adaptation.learn_labels(with_task(old, task), seen, history.complete, request.new_sensitivity)
            elif source and (len(cameras) > 1 or start or self.recipe.tune.method == "guided"):
                adapted = adaptation.guide_by_source(with_task(old, task))
            else:
                adapted, used = adaptation.correct(), History.of(data.samples, "val")
            return self._finish(writer, case, adapted, target, cameras, history, used, terms)

    def _case(self, data: Dataset, source: Dataset | None, request: Request) -> Case:
        if request.start:
            request.start.require_one_of(self.model.description.architecture.backbone)
        if any(sample.label for sample in data.samples):
            if (patients := len({s.group or s.photo for s in data.samples if s.label})) < MIN_PHOTOS:
                raise InputError(
                    f"{data.origin}: has labels for {patients} lesions or patients, and it takes {MIN_PHOTOS}. "
                    "To do without labels, add --unlabelled"
                )
            return "labelled"
        if request.new_sensitivity:
            raise InputError(
                "without labels tuning sets no threshold, so leave out --sensitivity; `threshold` sets one"
            )
        if not source and (len(request.profiles) > 1 or request.start):
            raise InputError(
                "without labels, several profiles or --start need --source: there is nothing else to learn from"
            )
        return "unlabelled, with the source" if source else "unlabelled, without the source"

    def _finish(
        self,
        writer: RunWriter,
        case: Case,
        adapted: Adapted,
        target: TrainingPhotos,
        cameras: Sequence[Profile],
        history: History,
        used: History,
        terms: Sequence[str],
    ) -> Tuned:
        old, student = self.model.student, adapted.student
        indices = target.some(target.train, COUNTED_PHOTOS)
        before, after = (outputs(each, target.cache.each(indices)) for each in (old, student))
        if adapted.method:
            if np.mean(student.description.decisions(after) == RETAKE) > MAX_RETAKES and not adapted.pairs:
                student = with_retake_check(student, target)
                after = outputs(student, target.cache.each(indices))
            student = student.described_as(_deployed(student, case, target, cameras).inheriting(*terms))
        was, now = old.description, student.description
        tuned = Tuned(
            student=self.folder.student,
            identity=identity_of(student),
            report=self.folder.report,
            case=case,
            method=adapted.method,
            camera=now.deployed_on or "",
            profile=cameras[0],
            threshold=now.threshold,
            flagged=(float(was.flags(before.probabilities).mean()), float(now.flags(after.probabilities).mean())),
            decisions=adapted.cross_validated or DecisionChanges.of(was.decisions(before), now.decisions(after)),
            pairs=adapted.pairs,
            comparisons=adapted.comparisons,
            methods=adapted.methods,
        )
        stored = ("case", "changed", "method", "flagged", "decisions", "pairs", "comparisons", "methods")
        writer.record({name: getattr(tuned, name) for name in stored})
        losses = adapted.losses()
        writer.write(self.folder.report, render(tuned, self.model, now, losses))
        if losses:
            self.folder.forget_progress()
            raise CheckFailedError(f"tuning made the model worse, so it was not written: {'; '.join(losses)}")
        writer.keep_network(self.folder.student, student, history + used if adapted.method else history)
        return tuned


def _survey(target: TrainingPhotos, model: Description) -> Profile:
    """The profile of the training photos. Its outliers are no longer among those afterwards."""
    indices, samples = np.flatnonzero(target.train).tolist(), target.data.samples
    surveyed = list(in_threads(lambda index: examine(samples[index].path, target.cache.get(index)), indices))
    odd = outliers(surveyed)
    target.train[indices] = [photo.oddity not in odd for photo in surveyed]
    if (count := int(target.train.sum())) < MIN_PHOTOS:
        raise too_few(target.data, count)
    return make_profile(surveyed, model, None, META_DOMAINS)[0]


def _checked(profiles: Sequence[Profile], own: Profile) -> Sequence[Profile]:
    for profile in profiles:
        if profile.size != own.size:
            raise InputError(
                f"the profile of {profile.camera} was measured at {profile.size} px, "
                f"but this model takes {own.size}; run `calibrate` with it"
            )
    if len(profiles) == 1 and distance(own.statistics, profiles[0].statistics) > 1.5 * NEW_CAMERA:
        raise InputError(
            f"these photos do not look like the profile of {profiles[0].camera}; check that both are of one camera"
        )
    return profiles or [own]


def _deployed(student: Student, case: Case, target: TrainingPhotos, cameras: Sequence[Profile]) -> Description:
    known = student.description
    domains, names = dict(known.domains), []
    for profile in cameras:
        name = profile.camera.casefold()
        names.append(name if name not in domains else f"{name} {len(domains) + 1}")
        domains[names[-1]] = profile.statistics
    domains[deployed_on := " + ".join(names)] = statistics_of(target, target.train)
    return known.changed(
        domains=domains,
        deployed_on=deployed_on,
        made_for=known.made_for or known.deployed_on,
        trained_on=known.trained_on | {deployed_on: int(target.train.sum())},
        validation=known.validation if case == "labelled" else {},
        copy_of=None,
        cameras=(*known.cameras, *names),
        protocol="all-labels" if case == "labelled" else known.protocol,
        threshold=known.threshold if case == "labelled" else carried_over(known.threshold),
    )
