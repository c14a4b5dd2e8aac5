"""Which file `--model` means."""

from pathlib import Path

from ..choices import EXPORT_SUFFIXES
from ..errors import InputError

STARTER = Path(__file__).parents[1] / "starter" / "student.safetensors"


def locate_model(model: Path | str | None, role: str = "student") -> Path:
    """Nothing, or "starter", means the starter; a run's folder means its checkpoint for `role`."""
    if model is None or (str(model) == "starter" and not Path(model).exists()):
        return STARTER
    path = Path(model)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() or is_exported(path):
        return path
    if (path / "reference.safetensors").is_file():
        raise InputError(
            f"{path}: an export folder; name one of its files, such as model.tflite or reference.safetensors"
        )
    if not (inside := path / f"{role}.safetensors").is_file():
        raise InputError(f"{path}: holds no {inside.name}; name a model file, or finish the run first")
    return inside


def is_exported(path: Path) -> bool:
    return path.suffix.lower() in EXPORT_SUFFIXES.values()


def name_of(path: Path, identity: str) -> str:
    return f"{'the starter student' if path == STARTER else path} ({identity})"
