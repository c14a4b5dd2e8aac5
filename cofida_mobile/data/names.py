"""People spell one name in many ways. Each function gives the key under which those count as one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

NOT_STATED = frozenset({"", "-", "?", "n_a", "na", "nan", "none", "null", "unknown"})


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """In lower case, with underscores between words. Spreadsheets write 1 as 1.0 or 01, so a whole number is bare."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    if whole := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text):
        return whole[1]
    return re.sub(r"[\s_,.:;/#()\u2010-\u2015-]+", "_", text).strip("_") if re.search(r"[^\W\d]", text) else text


def group_name(text: str) -> str | None:
    """Of a patient or lesion. Punctuation stays, since "1-23" and "12-3" are two patients."""
    name = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return None if plain(name) in NOT_STATED else plain(name) if re.fullmatch(r"\d+(\.0)?", name) else name


def one_spelling(texts: Iterable[str]) -> dict[str, str]:
    """Each text → the shortest of those that differ from it only in case, spacing or punctuation."""
    spellings = defaultdict(set)
    for text in set(texts):
        spellings[plain(text)].add(text)
    return {text: min(same, key=lambda one: (len(one), one)) for same in spellings.values() for text in same}
