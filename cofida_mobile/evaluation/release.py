"""The release gate: may a new model replace the one that is shipped?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..choices import SplitChoice
from ..data import Dataset
from ..data.diagnoses import MALIGNANT, MELANOMA, canonical, diagnosis_of
from ..data.domains import deployed_domain
from ..data.labels import class_indices
from ..data.splits import lesion_numbers
from ..description import DECISIONS, RETAKE, Estimate, Scores
from ..errors import InputError
from ..inference.classifier import Classifier, classify
from ..reporting.spreadsheets import path_cell, text_cell, to_csv
from .evaluate import MAX_TONES, Chosen, diagnoses_of, tone_scale
from .metrics import Flags
from .non_inferiority import ALPHA, Verdict, auroc_change, judged, share_change, share_interval
from .paired import DecisionChanges, Difference

AUROC_SHARE = 0.5  # of the margin, since AUROC moves less than a share does


@dataclass(frozen=True)
class Check:
    """One metric of both models, where higher is better. The interval is 90%."""

    name: str
    photos: int
    difference: Difference | None  # None: too few cases
    verdict: Verdict
    required: bool  # a check that is not required can fail the model, but need not be decided


@dataclass(frozen=True)
class Floor:
    """The new model's recall of one diagnosis, against the least that the user accepts."""

    name: str
    least: float
    recall: Estimate | None
    verdict: Verdict


@dataclass(frozen=True)
class Release:
    """The release gate's result. `evaluate --baseline --json` writes these fields.

    Attributes:
        model, baseline: Their identities, each with its file's suffix if it is an export.
        data, domain, photos: What both were scored on.
        margin: The largest loss that is accepted in a share. For AUROC it is half as large.
        verdict: "pass", "fail" or "undecided".
        checks: The paired differences: overall, by diagnosis and by skin tone.
        floors: The new model's recall against each `min_recall`.
        decisions: How many decisions changed, and how. None without a baseline.
        notes: What was left out or simulated, and what the skin tones mean.

    Example:
        >>> release = api.check_release("held-out.csv", model="runs/new", baseline="runs/old")
        >>> print(release.verdict, release.decisions)
    """

    model: str
    baseline: str | None
    data: str
    domain: str
    photos: int
    margin: float
    verdict: Verdict
    checks: list[Check]
    floors: list[Floor]
    decisions: DecisionChanges | None
    notes: list[str]

    def reasons(self) -> list[str]:
        """Why the verdict is not a pass."""
        shown = {"fail": "is worse", "undecided": "is undecided", "pass": ""}[self.verdict]
        return [
            f"{check.name} {shown}: "
            + (f"{check.difference} on {check.photos} photos" if check.difference else "too few cases")
            for check in self.checks
            if shown and check.verdict == self.verdict and (check.required or check.verdict == "fail")
        ] + [
            f"recall of {floor.name} {'misses' if self.verdict == 'fail' else 'may miss'} {floor.least:g}: "
            + (f"{floor.recall} on {floor.recall.n} photos" if floor.recall else "there is no such photo")
            for floor in self.floors
            if shown and floor.verdict == self.verdict
        ]

    def next_step(self) -> str:
        return {
            "pass": "Prove the files that you ship with `cofida-mobile export` and `cofida-mobile parity`.",
            "fail": "Keep the baseline. `--changes FILE` lists the photos whose decision changed.",
            "undecided": "Add labelled photos of the kinds named above. Until then, keep the baseline.",
        }[self.verdict]


@dataclass(frozen=True)
class Scored:
    """One model's view of the photos."""

    positive: Flags
    scores: Scores
    flagged: Flags
    decisions: NDArray

    @classmethod
    def of(cls, model: Classifier, data: Dataset) -> Self:
        known = model.description
        outputs = classify(model, data.with_concepts(known.architecture.concepts).samples)
        positive = known.task.is_positive(class_indices(data, known.task))
        return cls(
            positive,
            known.task.scores(outputs.probabilities),
            known.flags(outputs.probabilities),
            known.decisions(outputs),
        )


def check_release(
    model: Classifier,
    baseline: Classifier | None,
    data: Dataset,
    split: SplitChoice,
    domain: str | None,
    margin: float,
    min_recall: Mapping[str, float],
) -> tuple[Release, str]:
    """The result, and the changed decisions as CSV."""
    models, home = [model, *([baseline] if baseline else [])], model.description.deployed_on
    domain = (
        data.domain_named(domain) if domain else home if home in data.domains else deployed_domain(data, "--domain")
    )
    assert domain
    chosen = Chosen.of(models, data, split)
    data = chosen.data.having(sample for sample in chosen.data.samples if sample.domain == domain)
    if not data.samples:
        raise InputError(f"{data.origin}: has no labelled {domain} photo that the models have not seen")
    groups, names = lesion_numbers(data), diagnoses_of(data, model.description.task)
    wanted = {_floor_name(name, model): least for name, least in min_recall.items()}
    new, notes = Scored.of(model, data), chosen.notes(models)
    floors = [_floor(name, least, new, names, groups) for name, least in wanted.items()]
    old = Scored.of(baseline, data) if baseline else new

    checks = []
    if baseline:
        tones = np.array([sample.skin_tone or "" for sample in data.samples])
        flags_melanoma = all(
            MELANOMA in each.description.task.positive or each.description.task.cancer for each in models
        )
        checks = paired_checks(old, new, names, tones, groups, margin, flags_melanoma)
        if _title(model) == _title(baseline) and np.array_equal(old.scores, new.scores):
            checks = [Check(check.name, check.photos, check.difference, "pass", check.required) for check in checks]
            notes.append("The two models are the same, so no number of cases could tell them apart.")
        if apart := sorted(set(names[old.positive != new.positive])):
            notes.append(f"Only one of the models flags {', '.join(apart)}, so those photos are not compared.")
        if any(tones):
            notes.append(f"{tone_scale(data)}.")
    verdicts = {check.verdict for check in checks if check.required or check.verdict == "fail"} | {
        f.verdict for f in floors
    }
    release = Release(
        model=_title(model),
        baseline=_title(baseline) if baseline else None,
        data=data.name,
        domain=domain,
        photos=len(data.samples),
        margin=margin,
        verdict="fail" if "fail" in verdicts else "undecided" if "undecided" in verdicts else "pass",
        checks=checks,
        floors=floors,
        decisions=DecisionChanges.of(old.decisions, new.decisions) if baseline else None,
        notes=notes,
    )
    return release, _changes(data, names, old, new)


def paired_checks(
    old: Scored, new: Scored, names: NDArray, tones: NDArray, groups: NDArray, margin: float, flags_melanoma: bool
) -> list[Check]:
    """On the photos that both models take for positive, or both for negative."""
    positive, negative = old.positive & new.positive, ~old.positive & ~new.positive
    required = {"recall": positive, "specificity": negative}
    if flags_melanoma:  # a pooled recall could hide it
        required[f"recall of {MELANOMA}"] = positive & (names == MELANOMA)
    sides = (("recall", positive), ("specificity", negative))
    found = sorted(set(tones) - {""}) if len(set(tones)) <= MAX_TONES else []
    others = {f"{kind} of {name}": side & (names == name) for kind, side in sides for name in np.unique(names[side])}
    others |= {f"{kind} at skin tone {tone}": side & (tones == tone) for kind, side in sides for tone in found}
    others = {name: rows for name, rows in others.items() if rows.any() and name not in required}
    right = [each.flagged == each.positive for each in (old, new)]

    def check(name: str, rows: Flags, hits: list[Flags], required: bool) -> Check:
        def change(alpha: float) -> Difference | None:
            return share_change(hits[0][rows], hits[1][rows], groups[rows], alpha) if rows.any() else None

        verdict = judged(change(ALPHA), margin)
        # Among many subgroups, one would look worse by chance (Bonferroni).
        if verdict == "fail" and not required and judged(change(ALPHA / (len(others) + 1)), margin) != "fail":
            verdict = "undecided"
        return Check(name, int(rows.sum()), change(ALPHA), verdict, required)

    shared = positive | negative
    area = auroc_change(positive[shared], old.scores[shared], new.scores[shared], groups[shared])
    return [
        *(check(name, rows, right, required=True) for name, rows in required.items()),
        Check("AUROC", int(shared.sum()), area, judged(area, AUROC_SHARE * margin), required=True),
        check(
            "photos that need no retake", np.ones_like(shared), [each.decisions != RETAKE for each in (old, new)], False
        ),
        *(check(name, rows, right, required=False) for name, rows in others.items()),
    ]


def _floor_name(name: str, model: Classifier) -> str:
    found = diagnosis_of(canonical(name)) or canonical(name)
    if found in ("all", MALIGNANT):
        return "all positives"
    if not (diagnosis_of(found) or found in model.description.task.classes):
        raise InputError(f"--min-recall {name}: no such diagnosis; name one such as melanoma, or `all`")
    return found


def _floor(name: str, least: float, new: Scored, names: NDArray, groups: NDArray) -> Floor:
    if not (rows := new.positive if name == "all positives" else names == name).any():
        return Floor(name, least, None, "undecided")
    hits = new.flagged[rows]
    bounds = share_interval(hits, groups[rows])
    verdict: Verdict = "pass" if bounds[0] >= least else "fail" if hits.mean() < least else "undecided"
    return Floor(name, least, Estimate(n=len(hits), value=hits.mean(), interval=bounds), verdict)


def _title(model: Classifier) -> str:
    return model.identity + model.path.suffix.lower().replace(".safetensors", "")


def _changes(data: Dataset, names: NDArray, old: Scored, new: Scored) -> str:
    """Positives that lost their flag come first."""
    rows = sorted(
        np.flatnonzero(old.decisions != new.decisions), key=lambda row: (not new.positive[row], new.flagged[row])
    )
    return to_csv(
        {
            "path": [path_cell(data.samples[row].path) for row in rows],
            "diagnosis": [text_cell(names[row]) for row in rows],
            "baseline_decision": [DECISIONS[old.decisions[row]] for row in rows],
            "model_decision": [DECISIONS[new.decisions[row]] for row in rows],
            "baseline_score": [f"{old.scores[row]:.6f}" for row in rows],
            "model_score": [f"{new.scores[row]:.6f}" for row in rows],
        }
    )
