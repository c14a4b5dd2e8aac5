"""An Excel file's sheets as rows of text, the way a person sees them."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError

Grid = Iterator[list[str]]


@dataclass(frozen=True)
class Sheet:
    name: str
    visible: bool
    grid: Grid


def read_sheets(path: Path, max_bytes: int) -> list[Sheet]:
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    with _readable(path):
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > max_bytes:
            raise ValueError(f"it unpacks to more than the limit of {max_bytes // 2**20} MB")
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    return [Sheet(sheet.title, sheet.sheet_state == "visible", _grid(path, sheet)) for sheet in sheets]


def _grid(path: Path, sheet: Any) -> Grid:
    """A cell that is merged downwards stands in each of its rows."""
    from openpyxl.utils import range_boundaries

    with _readable(path):
        merged = defaultdict(list)  # first row → column and last row
        # The streaming reader leaves merged cells out, and the other takes gigabytes for a long table.
        for cells in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', sheet._get_source().read()):
            left, top, _, bottom = range_boundaries(cells.decode())
            merged[top].append((left - 1, bottom))
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
        carried: dict[int, tuple[str, int]] = {}  # column → text and last row
        for number, values in enumerate(sheet.values, 1):
            row = ["" if value is None else str(value) for value in values]
            carried |= {column: ("".join(row[column : column + 1]), last) for column, last in merged.get(number, ())}
            for column, (text, last) in carried.items():
                if number <= last and any(row):
                    row += [""] * (column + 1 - len(row))
                    row[column] = text
            yield row


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers and its own checks raise
        raise InputError(f"{path}: not a readable Excel file: {error}") from None
