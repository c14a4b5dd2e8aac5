"""Whatever the user calls DATA, read into one list of samples.

Everything given is accounted for: each row, sheet and file is used, or counted in `Dataset.remarks`, or an error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, refuse
from ..utils.files import sha256
from ..utils.progress import note
from ..utils.threads import in_threads
from . import folders, isic, plain_table, public_sets
from .labels import relabelled
from .names import one_spelling
from .samples import Dataset, Sample, Split

__all__ = ["Dataset", "Sample", "Split", "list_data", "read_data"]

_CHUNK = 64  # a small file is hashed in less time than a thread takes to be handed it


def read_data(
    paths: Path | Sequence[Path],
    labelled: bool = True,
    relabel: Mapping[str, str] | None = None,
    unrelated_groups: bool = False,
) -> Dataset:
    """One or several data sets as one, with every file's digest. Any row or file that cannot be read is an error."""
    data = Dataset.joined(
        [_hashed(list_data(path, labelled)) for path in ([paths] if isinstance(paths, Path) else paths)]
    )
    return replace(relabelled(_spelt_alike(data), relabel or {}), unrelated_groups=unrelated_groups)


def list_data(path: Path, labelled: bool = True) -> Dataset:
    """Opens no photo. Without `labelled`, labels are dropped, and a folder's subfolders mean nothing."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    own = plain_table if path.is_file() else folders
    public = public_sets.read(path) or isic.read(path, labelled)
    data = replace(public, published=True) if public else own.read(path, labelled)
    for remark in data.remarks:
        note(remark)
    return data if labelled else data.having(replace(sample, label=None) for sample in data.samples)


def _hashed(data: Dataset) -> Dataset:
    chunks = (data.samples[start : start + _CHUNK] for start in range(0, len(data.samples), _CHUNK))
    hashed = [item for chunk in in_threads(lambda some: list(map(_with_digest, some)), chunks) for item in chunk]
    unopened = [item for item in hashed if isinstance(item, str)]
    refuse(f"{data.origin}: rows or photos that cannot be read", [*data.problems, *unopened])
    if not hashed:
        raise InputError(f"{data.origin}: holds no photos")
    return data.having(item for item in hashed if isinstance(item, Sample))


def _with_digest(sample: Sample) -> Sample | str:
    try:
        if sample.path.is_dir():
            return f"{sample.path}: a folder, not a photo"
        return replace(sample, digest=sha256(sample.path)[:16])
    except OSError as error:
        return f"{sample.path}: {error.strerror}"


def _spelt_alike(data: Dataset) -> Dataset:
    domains = one_spelling(sample.domain for sample in data.samples)
    tones = one_spelling(sample.skin_tone for sample in data.samples if sample.skin_tone)
    if all(text == spelt for spellings in (domains, tones) for text, spelt in spellings.items()):
        return data
    return data.having(
        replace(s, domain=domains[s.domain], skin_tone=tones.get(s.skin_tone or "")) for s in data.samples
    )
