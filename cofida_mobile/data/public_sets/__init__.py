"""One reader a file. Each has `read(folder)`, which returns None for a folder that is not its own."""

import pkgutil
from importlib import import_module
from pathlib import Path

from ...errors import InputError
from ..samples import Dataset


def read(folder: Path) -> Dataset | None:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    found = {name: data for name in names if (data := import_module(f".{name}", __name__).read(folder))}
    if len(found) > 1:
        raise InputError(f"{folder}: holds the tables of {' and '.join(found)}; give each set a folder of its own")
    return next(iter(found.values()), None)
