"""Domains: the kinds of photo in a data set, such as dermoscopic and clinical."""

import re

from ..errors import InputError
from .samples import Dataset

_DERMOSCOPIC = re.compile(r"derm(at)?oscop|^(derm|dscope)$")


def is_dermoscopic(domain: str) -> bool:
    return bool(_DERMOSCOPIC.search(domain))


def deployed_domain(data: Dataset, option: str, besides: str | None = None) -> str:
    """The domain that a phone model is for: `clinical`, or the only one that is not dermoscopic or `besides`.

    `option` is the command's option that names it, for the message where the data leaves it open.
    """
    others = [domain for domain in data.domains if domain != besides] or data.domains
    candidates = [domain for domain in others if not is_dermoscopic(domain)] or others
    if len(candidates) > 1 and "clinical" not in candidates:
        raise InputError(
            f"{data.origin}: which of its domains will the model be used on: {' or '.join(candidates)}? Name it with "
            f"{option}. To use several as one, give them the same name in the table"
        )
    return "clinical" if "clinical" in candidates else candidates[0]
