"""CSV and Excel files as people save them, read into rows of text."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError

T = TypeVar("T")

MAX_BYTES = 500 * 2**20
MAX_ROWS = 2_000_000
TITLE_ROWS = 50  # how far down the header may stand


@dataclass(frozen=True, slots=True)
class Row:
    where: str  # file and line, for messages
    cells: dict[str, str]  # by normalised column name
    surplus: bool  # it has filled cells to the right of the header

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, low: float, high: float) -> float:
        """A decimal comma reads as a point: no column of ours reaches where thousands are grouped."""
        try:
            value = float(self[column].replace(",", "."))
        except ValueError:
            raise ValueError(f"{column} is {repr(self[column]) if self[column] else 'empty'}, not a number") from None
        if not low <= value <= high:
            raise ValueError(f"{column} is {self[column]}, outside {low:g}–{high:g}")
        return value


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xlsm") and path.is_file()


def read_table(path: Path, required: Sequence[str], advice: str = "") -> tuple[list[str], list[Row]]:
    """Columns and rows. The header is the first line that names every `required` column."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a table")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as .xlsx or as “CSV UTF-8”")
    try:
        for grid in _sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _splittings(path):
            lines = enumerate(grid, 1)
            for _, cells in islice(lines, TITLE_ROWS):
                header = [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in cells]
                if set(required) <= set(header):
                    return [name for name in header if name], _rows(path, header, lines)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as “CSV UTF-8” or as .xlsx") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a readable table: {error}") from None
    raise InputError(f"{path}: found no header row with the column(s) {', '.join(required)}. {advice}".strip())


def parse_rows(rows: Iterable[Row], parse: Callable[[Row], T]) -> tuple[list[T], list[str]]:
    """What `parse` makes of each row, and a message for each row at which it raises ValueError."""
    parsed, problems = [], []
    for row in rows:
        try:
            if row.surplus:
                raise ValueError("more cells than the header has; quote any cell that holds the separator")
            parsed.append(parse(row))
        except ValueError as error:
            problems.append(f"{row.where}: {error}")
    return parsed, problems


def _splittings(path: Path) -> Iterator[Iterable[list[str]]]:
    """The file split at each usual separator, the one that it uses most first."""
    text = path.read_text(encoding="utf-8-sig")
    if text.count("\n") > MAX_ROWS:
        raise _too_long(path)
    for separator in sorted(",;\t|", key=lambda mark: -text.count(mark, 0, 100_000)):
        yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _sheets(path: Path) -> Iterator[Iterable[list[str]]]:
    import openpyxl

    @contextmanager
    def readable() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers and its own checks raise
            raise InputError(f"{path}: not a readable Excel file: {error}") from None

    def cells(sheet: Any) -> Iterator[list[str]]:
        with readable():
            sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
            yield from (["" if cell is None else str(cell) for cell in row] for row in sheet.values)

    content = io.BytesIO(path.read_bytes())
    with readable():
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES // 2**20} MB")
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    return map(cells, sheets)


def _too_long(path: Path) -> InputError:
    return InputError(f"{path}: longer than the limit of {MAX_ROWS:,} rows")


def _rows(path: Path, header: list[str], lines: Iterator[tuple[int, list[str]]]) -> list[Row]:
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path}: the column {repeated[0]!r} stands twice")
    rows = []
    for number, line in lines:
        if number > MAX_ROWS:
            raise _too_long(path)
        if any(cells := [cell.strip() for cell in line]):
            named = dict(zip(header, cells, strict=False))
            rows.append(Row(f"{path.name}, row {number}", named, surplus=any(cells[len(header) :])))
    return rows
