"""What a label means, by the table in diagnoses.toml."""

import tomllib
from difflib import get_close_matches
from pathlib import Path

from .names import plain

MELANOMA, MALIGNANT, BENIGN, INDETERMINATE = "melanoma", "malignant", "benign", "indeterminate"

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_SPELLINGS, _SUBTYPES = (
    {plain(other): name for name, entry in _TABLE.items() for other in (name, *entry.get(kind, ()))}
    for kind in ("spellings", "subtypes")
)
_KNOWN = _SPELLINGS | _SUBTYPES


def canonical(label: str) -> str:
    """Our name for a known spelling; any other label in lower case, with underscores between words."""
    return _SPELLINGS.get(plain(label), plain(label))


def diagnosis_of(label: str) -> str | None:
    """The entry of the table that the label is a spelling or subtype of."""
    return _KNOWN.get(plain(label))


def is_malignant(label: str) -> bool | None:
    """None where we cannot tell."""
    return _TABLE.get(diagnosis_of(label) or "", {}).get("malignant")


def nearest(label: str) -> list[str]:
    """Known diagnoses with a name like this one, to suggest. Never to decide by."""
    words = [word for word in label.split("_") if word in _SPELLINGS]
    alike = [*get_close_matches(label, _KNOWN, cutoff=0.7), *words]
    return [name for name in dict.fromkeys(_KNOWN[name] for name in alike) if name != label][:3]
