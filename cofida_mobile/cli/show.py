"""Results, as they appear on stdout."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ParityFailedError

if TYPE_CHECKING:
    from ..calibration.profile import Profile
    from ..calibration.tuning.outcome import Tuned
    from ..checkpoint import Checkpoint
    from ..concepts.table import Scored
    from ..evaluation.comparison import Comparison
    from ..evaluation.evaluate import Evaluation
    from ..evaluation.metrics import Metrics
    from ..evaluation.release import Release
    from ..export.parity.results import Parity
    from ..inference.predict import Prediction, Predictions
    from ..training.pipeline import Run
    from ..training.summary import Summary

_MAIN_METRICS = ("auroc", "recall", "specificity", "accuracy", "macro_f1")
_INTERVALS = "In brackets: 95% intervals, by a bootstrap over lesions or patients."


def run(result: Run) -> None:
    print(f"Wrote {result.student} ({result.identity})")
    print(f"Threshold {result.threshold}")
    if not result.validation:  # a copy for int8
        folder = shlex.quote(str(result.student.parent))
        print(f"Next: cofida-mobile export --model {folder} --target all --data OTHER_PHOTOS")
        return
    print(f"On the validation photos ({result.protocol} protocol); `evaluate --split test` gives unbiased metrics:")
    _metrics(result.validation)


def summary(result: Summary) -> None:
    rows = (
        [c.name + " (flagged)" * (c.name in result.task.positive), c.domain, c.split]
        + [str(count or "-") for count in (c.photos, c.lesions, c.patients)]
        for c in result.counts
    )
    table(["class", "domain", "split", "photos", "lesions", "patients"], rows)
    for heading, lines in (("Passed over or noted", result.remarks), ("Copies", [*map(" = ".join, result.copies)])):
        print(f"\n{heading}:" if lines else f"\n{heading}: none.", *lines, sep="\n  ")
    print("", *result.announcement(), "Nothing was trained.", sep="\n")


def evaluation(result: Evaluation) -> None:
    print(
        f"Model {result.model} ({result.protocol} protocol) flags {result.task} "
        f"at {result.threshold:.4f}. Split: {result.split}."
    )
    _if_not_verified(result)
    _metrics(result.domains, every_metric=True)
    for domain, shares in result.diagnoses.items():
        print(f"\nBy diagnosis, on {domain}:")
        table(["diagnosis", "photos", "flagged"], ([name, str(s.n), str(s)] for name, s in shares.items()))
        if area := result.melanoma_against_nevus.get(domain):
            print(f"Melanoma against nevus: AUROC {area}, on {area.n} photos.")
        if values := result.predictive_values.get(domain):
            print(
                f"Predictive values at a prevalence of {result.prevalence:g}: "
                f"positive {values['positive']}, negative {values['negative']}."
            )
    for domain, tones in result.skin_tones.items():
        print(f"\nBy skin tone, on {domain}. {result.tone_scale}.")
        _table_of(tones, "tone", (*_MAIN_METRICS[:3], "retakes"))
    for domain, curves in result.robustness.items():
        print(f"\nRobustness on {domain}:")
        _metrics(
            {f"{kind} {point.amount:g}": point.metrics for kind, curve in curves.items() for point in curve[1:]},
            "degradation",
        )


def comparison(result: Comparison) -> None:
    from ..evaluation.comparison import COLUMNS
    from ..evaluation.metrics import TITLES

    first = result.evaluations[0]
    protocols = ", ".join(dict.fromkeys(evaluation.protocol for evaluation in result.evaluations))
    print(f"Flagging {first.task} at each model's threshold ({protocols}). Split: {first.split}.")
    table(["data", "domain", "model", "photos", "positive", *(TITLES[name] for name in COLUMNS)], result.rows())
    print(_INTERVALS)
    if unverified := dict.fromkeys(each.title for each in result.evaluations if not each.threshold_verified):
        print(f"Thresholds NOT VERIFIED on the deployed domain: {', '.join(unverified)}.")
    if any(metrics.auroc is None for each in result.evaluations for metrics in each.domains.values()):
        print("Where the photos are of one class only, AUROC cannot be measured.")


def release(result: Release) -> None:
    against = f", against {result.baseline} with a margin of {result.margin:g}" if result.baseline else ""
    print(f"Model {result.model} on {result.photos} photos of {result.data}{against}.")
    if result.checks:
        rows = (
            [check.name + " *" * check.required, str(check.photos)]
            + ([f"{d.before:.3f}", f"{d.after:.3f}", str(d)] if (d := check.difference) else ["-", "-", "too few"])
            + [check.verdict]
            for check in result.checks
        )
        table(["check (* required)", "photos", "baseline", "model", "change (90% interval)", "verdict"], rows)
        print(f"It changes {result.decisions}.")
    for floor in result.floors:
        print(f"Recall of {floor.name}, at least {floor.least:g}: {floor.recall or 'no such photo'}: {floor.verdict}.")
    print(*result.notes, f"Verdict: {result.verdict.upper()}. {result.next_step()}", sep="\n")


def scored(result: Scored) -> None:
    columns = zip(result.names, result.scores.T, strict=True)
    table(["concept", "mean", "deviation"], ([name, f"{c.mean():.3f}", f"{c.std():.3f}"] for name, c in columns))
    print(f"Wrote {result.path}: {len(result.scores)} photos, with model-labelled scores.", *result.terms, sep="\n")


def profile(result: Profile, out: Path, next_command: str) -> None:
    table(["", result.reference_domain, f"{result.camera}, {result.photos} photos (95% interval)"], result.rows())
    print(result.conclusion())
    print(f"Wrote {out} and {out.with_suffix('.html')}" + (f"\nNext: {next_command}" if next_command else ""))


def tuned(result: Tuned) -> None:
    from ..calibration.tuning.report import next_command

    how = f"tuned to {result.camera} by {result.method}" if result.changed else "unchanged"
    print(f"Wrote {result.student} ({result.identity}), {how}. Case: {result.case}.")
    print(result.profile.look(), result.verdict(), sep="\n")
    pairs = (
        (f"{c.photos}, {when}", m) for c in result.comparisons for when, m in (("before", c.before), ("after", c.after))
    )
    if measured := {name: metrics for name, metrics in pairs if metrics}:
        _metrics(measured, "measured on")
        print("Accuracy and F1 are over each model's own classes.")
    print(f"Tuning changed {result.decisions}.")
    print(f"Threshold {result.threshold}")
    print(f"Report: {result.report}\nNext: {next_command(result)}")


def threshold(checkpoint: Checkpoint, metrics: Metrics) -> None:
    print(f"Wrote {checkpoint.path} ({checkpoint.identity})")
    print(f"Threshold {checkpoint.description.threshold}")
    _metrics({"the same photos": metrics}, "measured on")


def predictions(result: Predictions, csv: Path | None) -> None:
    if not csv:
        table(["decision", "score", "likeliest", "photo"], map(_prediction, result.photos))
    counts = Counter(photo.decision for photo in result.photos)
    print(
        f"{counts['flagged']} of {len(result.photos)} flagged at {result.threshold:.4f}"
        + (f"; {counts['retake']} to retake." if result.checks_photos else ". This model has no retake check.")
        + (f" Wrote {csv}" if csv else "")
    )
    _if_not_verified(result)
    print(f"Only {result.task} is flagged, and no other disease. A research tool: not for diagnosis.")


def _prediction(photo: Prediction) -> list[str]:
    """The score of a photo that needs a retake means nothing, so it is not shown."""
    if photo.retake:
        return ["retake", "-", f"({photo.retake.replace('_', ' ')})", str(photo.path)]
    likeliest = ", ".join(f"{name} {share:.0%}" for name, share in Counter(photo.probabilities).most_common(3))
    return [photo.decision, f"{photo.score:.4f}", likeliest, str(photo.path)]


def parity(result: Parity, folder: Path | None = None) -> None:
    entries = result.entries
    summaries = [entry.summary() for entry in entries]
    names = dict.fromkeys(name for summary in summaries for name in summary)
    rows = ([name, *(summary.get(name, "") for summary in summaries)] for name in names)
    table(["", *(entry.title for entry in entries)], rows)
    for line in dict.fromkeys(f"{entry.file}: {remark}" for entry in entries for remark in entry.remarks()):
        print(line)
    print(
        f"Flag where p({' + '.join(result.positive)}) is {result.threshold:.4f} or more, as the file's metadata says."
    )
    _if_not_verified(result)
    for term in result.terms:
        print(term)
    print(result.grounds())
    if folder:
        print(f"Report: {folder / 'report.html'}\nNext: {result.next_step(shlex.quote(str(folder)))}")


@contextmanager
def failed_parity() -> Iterator[None]:
    """A failed gate still has metrics to show."""
    try:
        yield
    except ParityFailedError as error:
        parity(error.parity)
        raise


def _table_of(groups: dict[str, Metrics], heading: str, names: Sequence[str]) -> None:
    from ..evaluation.metrics import TITLES

    rows = ([group, str(m.n), str(m.positives), *map(m.shown, names)] for group, m in groups.items())
    table([heading, "photos", "positive", *(TITLES[name] for name in names)], rows)


def _metrics(domains: dict[str, Metrics], heading: str = "domain", every_metric: bool = False) -> None:
    from ..evaluation.metrics import TITLES

    if every_metric:  # too many for one line, so the domains stand side by side
        counts = [
            ["photos", *(str(m.n) for m in domains.values())],
            ["positive", *(str(m.positives) for m in domains.values())],
        ]
        values = ([title, *(m.shown(name) for m in domains.values())] for name, title in TITLES.items())
        table(["", *domains], [*counts, *values])
    else:
        _table_of(domains, heading, _MAIN_METRICS)
    print(_INTERVALS)
    for domain, metrics in domains.items():
        if metrics.auroc is None:
            print(f"{domain}: has photos of one class only, so AUROC cannot be measured.")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns, which never wrap or cut a cell. A control character in a file name stays visible."""
    lines = [header, *([cell if cell.isprintable() else ascii(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _if_not_verified(result: Evaluation | Predictions | Parity) -> None:
    from ..description import not_verified

    if not result.threshold_verified:
        print(f"The threshold is {not_verified(result.threshold_reason)}. `threshold` sets one from labelled photos.")
