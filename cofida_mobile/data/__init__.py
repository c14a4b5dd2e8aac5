"""Whatever the user calls DATA, read into one list of samples."""

from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from . import ddi, derm7pt, fitzpatrick17k, folders, ham10000, midas, milk10k, pad_ufes_20, plain_table
from .samples import Dataset, Sample, Split

__all__ = ["Dataset", "Sample", "Split", "read_data"]

# Tried in order. Each returns None for a folder that is not its own.
PUBLIC_SETS = (milk10k.read, pad_ufes_20.read, ham10000.read, ddi.read, derm7pt.read, fitzpatrick17k.read, midas.read)


def read_data(path: Path, labelled: bool = True) -> Dataset:
    """Without `labelled`, labels are dropped, and a folder's subfolders mean nothing."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file():
        data = plain_table.read(path)
    else:
        data = next(filter(None, (read(path) for read in PUBLIC_SETS)), None) or folders.read(path, labelled)
    return data if labelled else data.having(replace(sample, label=None) for sample in data.samples)
