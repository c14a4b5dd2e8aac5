"""The report of `tune`, for a clinician or a safety officer. It holds no photo and names no patient."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.description import Description
from cofida_mobile.reporting.pages import render_page

from .outcome import Tuned

MEANINGS = {
    "auroc": "AUROC: how well the score ranks positive lesions above the others",
    "recall": "recall: the share of positive lesions that are flagged",
    "specificity": "specificity: the share of the others that are not flagged",
    "macro_f1": "macro F1: how often it names the right diagnosis, each diagnosis counting alike",
}


def render(tuned: Tuned, old: Checkpoint, new: Description, losses: Sequence[str]) -> str:
    return render_page(
        Path(__file__).with_name("report.html"),
        tuned=tuned,
        old=old,
        new=new,
        losses=losses,
        meanings=MEANINGS,
        next_command=next_command(tuned),
    )


def next_command(tuned: Tuned) -> str:
    run = tuned.student.parent
    return shlex.join(["cofida-mobile", "export", "--model", str(run), "--target", "all", "--out", f"{run}-exported"])
