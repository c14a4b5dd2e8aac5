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
from ..utils.progress import note


class Scorer(Protocol):
    names: tuple[str, ...]
    terms: tuple[str, ...]  # inherited by every model that learns from its scores

    def scores(self, samples: tuple[Sample, ...]) -> NDArray:
        """Photos × names, in 0–1."""


@dataclass(frozen=True)
class Scored:
    """The table that `concepts` wrote.

    Attributes:
        path: The table.
        names: The concepts that were scored. Those that the data already had are kept, and are not among them.
        scores: Photos × names, in the order of the table's rows.
        terms: The terms of use that come with the scores.

    Example:
        >>> scored = api.concepts("lesions.csv", "scored.csv")
        >>> print(dict(zip(scored.names, scored.scores.mean(axis=0))))
    """

    path: Path
    names: tuple[str, ...]
    scores: NDArray
    terms: tuple[str, ...]


def score(scorer: Scorer, data: Dataset, out: Path) -> tuple[Scored, str]:
    """The scores, and the text of the table that is to stand at `out`."""
    scores = scorer.scores(data.samples)
    if not ((scores >= 0) & (scores <= 1)).all():
        raise CheckFailedError("the scorer's predictions are not numbers; its model is damaged")
    fresh = [index for index, name in enumerate(scorer.names) if name not in data.concepts]
    names, scores = tuple(scorer.names[index] for index in fresh), scores[:, fresh]
    if data.concepts:
        note(f"Kept the scores that the data has: {', '.join(data.concepts)}.")
    terms = tuple(dict.fromkeys([*data.terms, *scorer.terms]))
    columns = {
        "path": [
            path_cell(os.path.relpath(s.path.parent.resolve() / s.path.name, out.parent.resolve()))
            for s in data.samples
        ],
        **{
            name: [text_cell(getattr(sample, name) or "") for sample in data.samples]
            for name in ("label", "group", "lesion", "domain", "split", "skin_tone")
        },
        **{name: [f"{s.box[side]:g}" if s.box else "" for s in data.samples] for side, name in enumerate(BOX)},
        **{CONCEPT + name: [repr(s.concepts[at]) for s in data.samples] for at, name in enumerate(data.concepts)},
        **{CONCEPT + name: [f"{value:.4f}" for value in row] for name, row in zip(names, scores.T, strict=True)},
        "terms": [text_cell(TERMS_SEPARATOR.join(terms))] * len(scores),
    }
    return Scored(out, names, scores, terms), to_csv({name: cells for name, cells in columns.items() if any(cells)})
