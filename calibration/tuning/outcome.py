"""What `tune` made, and whether it helped."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from cofida_mobile.description import Description, Outputs, Probabilities, Threshold
from cofida_mobile.evaluation.metrics import Metrics, measure, metrics_by_weights
from cofida_mobile.evaluation.paired import DecisionChanges, Difference, mean_of
from cofida_mobile.models import Student

from ..profile import PairAgreement, Profile

Case = Literal["pairs", "labelled", "unlabelled, with the source", "unlabelled, without the source"]
NEW_TOLERANCE, OLD_TOLERANCE = 0.005, 0.02  # of AUROC, on the new camera and on the old domain
PLAINLY_WORSE = 0.05  # refused however few photos show it
COMPARED = ("auroc", "recall", "specificity", "macro_f1")

Predicted = tuple[Description, Probabilities, NDArray]  # a model, its probabilities, and the true classes in its task


@dataclass(frozen=True)
class BeforeAfter:
    """Two models' metrics on labelled photos that neither had learnt from."""

    photos: str
    before: Metrics | None  # None: the old model had another task
    after: Metrics
    differences: dict[str, Difference]
    worse: bool

    @classmethod
    def of(cls, photos: str, old: Predicted | None, new: Predicted, groups: NDArray, tolerance: float) -> Self:
        """A loss of AUROC counts when it passes the tolerance and its interval lies below zero, or is plain."""
        if old is None:
            return cls(photos, None, measure(*new, groups), {}, worse=False)
        was, now = metrics_by_weights(*old), metrics_by_weights(*new)
        names = COMPARED if old[0].task.classes == new[0].task.classes else COMPARED[:-1]
        found = {n: Difference.of(lambda w, n=n: was(w)[n], lambda w, n=n: now(w)[n], groups) for n in names}  # type: ignore[misc]
        area = found["auroc"]
        worse = area is not None and -area.change > (tolerance if area.interval[1] < 0 else PLAINLY_WORSE)
        differences = {name: difference for name, difference in found.items() if difference}
        return cls(photos, measure(*old, groups), measure(*new, groups), differences, worse)


@dataclass(frozen=True)
class PairsBeforeAfter:
    """The new camera against the old one, before tuning and after. No pair is judged by a fit that saw it."""

    before: PairAgreement
    after: PairAgreement
    score_gap: Difference
    changed: Difference  # the share of decisions that differ from the old camera's

    @classmethod
    def of(cls, model: Description, old: Outputs, before: Outputs, after: Outputs) -> Self:
        def paired(was: NDArray, now: NDArray) -> Difference:
            difference = Difference.of(mean_of(was), mean_of(now), np.arange(len(was)))
            assert difference
            return difference

        scores = model.task.scores
        return cls(
            before=PairAgreement.of(model, old, before),
            after=PairAgreement.of(model, old, after),
            score_gap=paired(*(np.abs(scores(x.probabilities) - scores(old.probabilities)) for x in (before, after))),
            changed=paired(*(model.decisions(x) != model.decisions(old) for x in (before, after))),
        )

    @property
    def worse(self) -> bool:
        gap, changed = self.score_gap, self.changed
        return changed.interval[0] > 0 or gap.change > (NEW_TOLERANCE if gap.interval[0] > 0 else PLAINLY_WORSE)


@dataclass(frozen=True)
class Adapted:
    """What one of the ways to adapt hands back."""

    student: Student
    method: str | None  # None: the old model serves as it is
    comparisons: list[BeforeAfter] = field(default_factory=list)
    pairs: PairsBeforeAfter | None = None
    methods: dict[str, float | None] = field(default_factory=dict)
    cross_validated: DecisionChanges | None = None

    def losses(self) -> list[str]:
        """Each way in which the model got worse."""
        found = [
            f"AUROC on {each.photos} fell from {area.before:.3f} to {area.after:.3f}"
            for each in self.comparisons
            if each.worse and (area := each.differences["auroc"])
        ]
        if (pairs := self.pairs) and pairs.worse:
            found.append(
                f"on pairs that it did not fit, the gap in score went from {pairs.before.score_gap:.3f} to "
                f"{pairs.after.score_gap:.3f}, and the decisions that differ from "
                f"{pairs.before.decisions.differing} to {pairs.after.decisions.differing}"
            )
        return found


@dataclass(frozen=True)
class Tuned:
    """What `tune` made.

    Attributes:
        student, identity: The new checkpoint.
        report: The HTML report.
        case: What there was to learn from.
        method: How the model was changed. None if there was nothing to gain, so that it was written as it was.
        camera: The domain that the model is now for.
        profile: How the new camera's photos look.
        threshold: Its value, how it was chosen, and whether it is verified.
        flagged: The share of the new camera's photos that are flagged, before and after.
        decisions: The decisions on those photos that tuning changed.
        pairs: With pairs, the agreement with the old camera before and after, on pairs that the fit did not see.
        comparisons: With labels or the source, the metrics before and after, on photos that the fit did not see.
        methods: With labels, each method's cross-validated log loss. None for one that was given up early.

    Example:
        >>> tuned = api.tune("new-phone/", "runs/phone", pairs="old-phone/")
        >>> print(tuned.pairs.before.decisions, tuned.pairs.after.decisions)
    """

    student: Path
    identity: str
    report: Path
    case: Case
    method: str | None
    camera: str
    profile: Profile
    threshold: Threshold
    flagged: tuple[float, float]
    decisions: DecisionChanges
    pairs: PairsBeforeAfter | None
    comparisons: list[BeforeAfter]
    methods: dict[str, float | None]

    @property
    def changed(self) -> bool:
        return self.method is not None

    def verdict(self) -> str:
        """Whether it helped, as far as that could be measured."""
        if not self.changed:
            return "There was nothing to gain, so the model is unchanged."
        if pairs := self.pairs:
            shown = "It helped" if pairs.score_gap.interval[1] < 0 else "Whether it helped is undecided"
            return (
                f"{shown}: the new camera changed {pairs.before.decisions.differing} of "
                f"{pairs.before.decisions.photos} decisions, and now changes {pairs.after.decisions.differing}. "
                f"Its scores lay {pairs.before.score_gap:.3f} from the old one's, and now {pairs.after.score_gap:.3f}."
            )
        if self.case != "labelled":
            return "Without pairs or labels, whether it helped was not measured."
        if not (area := self.comparisons[0].differences.get("auroc")):
            return "The task is new, or the labels are all on one side, so there is no AUROC to compare with."
        shown = "It helped" if area.interval[0] > 0 else "Whether it helped is undecided"
        recall, specificity = (self.comparisons[0].differences[name] for name in ("recall", "specificity"))
        return (
            f"{shown}: AUROC went from {area.before:.3f} to {area.after:.3f}, a change of {area}. Recall went from "
            f"{recall.before:.0%} to {recall.after:.0%}, "
            f"and specificity from {specificity.before:.0%} to {specificity.after:.0%}."
        )
