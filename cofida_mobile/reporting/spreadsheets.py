"""CSV that is safe to open: a spreadsheet runs any cell that starts like a formula."""

import csv
import io
from collections.abc import Mapping, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(columns: Mapping[str, Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def text_cell(text: str) -> str:
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def path_cell(path: object) -> str:
    """Disarmed in a way that keeps it a valid path."""
    return f"./{path}" if str(path).startswith(_FORMULA_STARTS) else str(path)
