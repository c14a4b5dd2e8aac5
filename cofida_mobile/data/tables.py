"""CSV and Excel files as people save them, read into rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import InputError
from .names import plain
from .workbooks import Grid, read_sheets

MAX_BYTES = 500 * 2**20
MAX_ROWS = 2_000_000
TITLE_ROWS = 50  # how far down the header may stand
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_PHOTO_NAME = re.compile(r"\w\.(jpe?g|png|hei[cf]|webp)\b", re.IGNORECASE)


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


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: list[Row]
    remarks: tuple[str, ...] = ()


class NoHeaderError(InputError):
    pass


def is_table(path: Path) -> bool:
    """`.txt` is what Excel calls “Unicode Text”."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, ".txt") and path.is_file()


def read_table(path: Path, required: Sequence[Collection[str] | str], advice: str = "") -> Table:
    """The header is the first line that has each `required` column, or one of its names where several are given."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a table")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as .xlsx or as CSV")
    wanted = [[names] if isinstance(names, str) else list(names) for names in required]

    def header_in(grid: Grid) -> tuple[list[str], Iterator[tuple[int, list[str]]]] | None:
        lines = enumerate(grid, 1)
        for _, cells in islice(lines, TITLE_ROWS):
            header = list(map(column_name, cells))
            if all(set(names) & set(header) for names in wanted):
                return header, lines
        return None

    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = read_sheets(path, MAX_BYTES)
        found = {sheet.name: start for sheet in sheets if sheet.visible and (start := header_in(sheet.grid))}
        if len(found) > 1:
            raise InputError(f"{path}: the sheets {' and '.join(map(repr, found))} each list photos; put them on one")
        others = [
            f"{sheet.name!r}{'' if sheet.visible else ' (hidden)'}" for sheet in sheets if sheet.name not in found
        ]
        remarks = (f"{path}: passed over the sheets {', '.join(others)}",) if others else ()
        start, advice = next(iter(found.values()), None), f"It has the sheets {', '.join(others)}. {advice}"
    else:
        start, remarks = None, ()
        for grid in _splittings(path):
            with suppress(InputError):  # under the wrong separator, any quote looks stray
                start = start or header_in(grid)
    if start is None:
        columns = ", ".join(names[0] for names in wanted)
        raise NoHeaderError(f"{path}: found no header row with the column(s) {columns}. {advice}".strip())
    return Table(path, [name for name in start[0] if name], _rows(path, *start), remarks)


def column_name(cell: str) -> str:
    """`PatientID`, `Patient ID` and `patient-id` are all `patient_id`. A concept keeps the user's own name."""
    if cell.strip().casefold().startswith("concept"):
        return re.sub(r"[\s-]+", "_", cell.strip().casefold())
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell))


def parse_rows[T](rows: Iterable[Row], parse: Callable[[Row], T]) -> tuple[list[T], list[str]]:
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


def _splittings(path: Path) -> Iterator[Grid]:
    """The file split at each usual separator, the one that it uses most first."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS:
        raise _too_long(path)
    for separator in sorted(",;\t|", key=lambda mark: -text.count(mark, 0, 100_000)):
        yield _records(path, text, separator)


def _records(path: Path, text: str, separator: str) -> Grid:
    """A stray quote swallows the cells or rows after it, up to the next quote."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
    width = 0
    while True:
        first_line = reader.line_num + 1
        stray = f'{path}, row {first_line}: a quote (") there swallows what follows it; close or remove it'
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(stray if '"' in text else f"{path}: not a table: {error}") from None
        if cells is None:
            return
        if reader.line_num > first_line and width:
            # A note may run over several lines. A line of it that is as wide as a row, or names a photo, is a row.
            inner = [line for cell in cells for line in cell.split("\n")[1:]]
            if any(line.count(separator) >= max(1, width - 2) or _PHOTO_NAME.search(line) for line in inner):
                raise InputError(stray)
        width = max(width, len(cells))
        yield cells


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
