"""The text inside a safetensors file, read without PyTorch."""

from pathlib import Path

import safetensors

from ..errors import InputError

KEY = "cofida_mobile"


def read_header(path: Path) -> str:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(KEY)
    except safetensors.SafetensorError:
        raise InputError(f"{path}: not a safetensors file, or cut off (pickles are never loaded)") from None
    if text is None:
        raise InputError(f"{path}: a safetensors file, but not one that cofida-mobile wrote")
    return text
