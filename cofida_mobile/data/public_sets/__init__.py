"""One reader a file. Each has `table_in(folder)`, which finds its main table or returns None, and `read(table)`."""

import pkgutil
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ...errors import InputError
from ..samples import Dataset


def read(path: Path) -> Dataset | None:
    """`path` is a set's folder, or its main table. None for anything else."""
    found = _tables_in(path if path.is_dir() else path.parent)
    if path.is_file():
        found = {reader: table for reader, table in found.items() if table.samefile(path)}
    if len(found) > 1:
        names = " and ".join(reader.__name__.rpartition(".")[2] for reader in found)
        raise InputError(f"{path}: holds the tables of {names}; give each set a folder of its own")
    return next((reader.read(table) for reader, table in found.items()), None)


def _tables_in(folder: Path) -> dict[ModuleType, Path]:
    readers = (import_module(f".{module.name}", __name__) for module in pkgutil.iter_modules(__path__))
    return {reader: table for reader in readers if (table := reader.table_in(folder))}
