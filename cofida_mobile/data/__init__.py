"""Whatever the user calls DATA, read into one list of samples."""

from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from . import folders, plain_table, public_sets
from .samples import Dataset, Sample, Split

__all__ = ["Dataset", "Sample", "Split", "read_data"]


def read_data(path: Path, labelled: bool = True) -> Dataset:
    """Without `labelled`, labels are dropped, and a folder's subfolders mean nothing."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    data = plain_table.read(path) if path.is_file() else public_sets.read(path) or folders.read(path, labelled)
    return data if labelled else data.having(replace(sample, label=None) for sample in data.samples)
