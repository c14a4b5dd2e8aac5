"""One name for each diagnosis. Spellings are listed whole: "melanosis" is no melanoma."""

import re
import unicodedata
from functools import lru_cache

MELANOMA = "melanoma"

_SPELLINGS = {
    MELANOMA: (
        "mel", "melanomas", "malignant melanoma", "melanoma in situ", "in situ melanoma", "invasive melanoma",
        "melanoma invasive", "melanoma metastasis", "nodular melanoma", "superficial spreading melanoma",
        "acral lentiginous melanoma", "lentigo maligna", "lentigo maligna melanoma",
    ),
    "nevus": ("nv", "nev", "nevi", "naevus", "naevi", "melanocytic nevus", "melanocytic nevi"),
    "bcc": ("basal cell carcinoma",),
    "scc": ("sccka", "squamous cell carcinoma"),
    "actinic_keratosis": ("akiec", "ack", "ak"),
    "benign_keratosis": ("bkl", "sek", "seborrheic keratosis", "seborrhoeic keratosis"),
    "dermatofibroma": ("df",),
    "vascular": ("vasc", "vascular lesion"),
    "inflammatory": ("inf",),
    "other_benign": ("ben oth",),
    "other_malignant": ("mal oth",),
}  # fmt: skip

DIAGNOSES = frozenset(_SPELLINGS)
# No diagnoses, but enough to know that a lesion is not a melanoma.
NOT_MELANOMA = frozenset({"benign", "other", "non_melanoma", "not_melanoma", "nonmelanoma", "melanosis"})

NO_DIAGNOSIS = frozenset({
    "unknown", "unlabelled", "unlabeled", "n/a", "#n/a", "na", "nan", "null", "?", "-",
    "pending", "tbd", "unclear", "uncertain", "indeterminate", "inconclusive", "not_known",
})  # fmt: skip
# The word in other languages, its usual abbreviations, and wider words that would cover it.
_NEAR_MELANOMA = re.compile(
    r"m[eé]l[aá]n[oô]m|меланом|(^|_)(mel|mm|mis|ssm|lmm?|alm)(_|$)|^(malignant|cancer|suspicious)$"
)


def _plain(text: str) -> str:
    return re.sub(r"[\s_,.()-]+", "_", text.casefold()).strip("_") if re.search(r"[^\W\d]", text) else text.strip()


_NAMES = {_plain(spelling): name for name, spellings in _SPELLINGS.items() for spelling in spellings}


@lru_cache(maxsize=4096)
def canonical(label: str) -> str:
    """Our name for a known diagnosis; any other label in lower case, with underscores between words."""
    plain = _plain(unicodedata.normalize("NFC", label))
    return _NAMES.get(plain, plain)


def might_be_melanoma(name: str) -> bool:
    return name not in NOT_MELANOMA and bool(_NEAR_MELANOMA.search(name))
