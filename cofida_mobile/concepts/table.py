"""Data and its scores as a table that `train` reads."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from numpy.typing import NDArray

from ..data import Dataset, Sample
from ..data.plain_table import BOX, CONCEPT, TERMS_SEPARATOR
from ..errors import CheckFailedError
from ..reporting.spreadsheets import path_cell, text_cell, to_csv


class Scorer(Protocol):
    names: tuple[str, ...]
    terms: tuple[str, ...]  # inherited by every model that learns from its scores

    def scores(self, samples: tuple[Sample, ...]) -> NDArray:
        """Photos × names, in 0–1."""


@dataclass(frozen=True)
class Scored:
    path: Path
    names: tuple[str, ...]
    scores: NDArray  # photos × names, in the order of the table's rows
    terms: tuple[str, ...]


def score(scorer: Scorer, data: Dataset, out: Path) -> tuple[Scored, str]:
    """The scores, and the text of the table that is to stand at `out`."""
    scores = scorer.scores(data.samples)
    if not ((scores >= 0) & (scores <= 1)).all():
        raise CheckFailedError("the scorer's predictions are not numbers; its model is damaged")
    terms = tuple(dict.fromkeys([*data.terms, *scorer.terms]))
    columns = {
        "path": [
            path_cell(os.path.relpath(s.path.parent.resolve() / s.path.name, out.parent.resolve()))
            for s in data.samples
        ],
        **{
            name: [text_cell(getattr(sample, name) or "") for sample in data.samples]
            for name in ("label", "group", "domain", "split", "skin_tone")
        },
        **{name: [f"{s.box[side]:g}" if s.box else "" for s in data.samples] for side, name in enumerate(BOX)},
        **{CONCEPT + name: [f"{value:.4f}" for value in row] for name, row in zip(scorer.names, scores.T, strict=True)},
        "terms": [text_cell(TERMS_SEPARATOR.join(terms))] * len(scores),
    }
    return Scored(out, scorer.names, scores, terms), to_csv(
        {name: cells for name, cells in columns.items() if any(cells)}
    )
