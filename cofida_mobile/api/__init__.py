"""The public functions: one for each command. Each imports what it needs when it is called.

They raise `InputError` for input that cannot be used, and `CheckFailedError` when a check fails.
"""

from ..errors import CheckFailedError, InputError, ReleaseRefusedError, UnreadablePhotosError
from .cameras import calibrate, tune
from .evaluating import check_release, compare, evaluate
from .exporting import export, parity, parity_kit, parity_results, serve_app, serve_parity
from .training import check_data, concepts, distill, import_classifier, pretrain, train
from .using import history, load_model, predict, threshold

__all__ = [
    "CheckFailedError",
    "InputError",
    "ReleaseRefusedError",
    "UnreadablePhotosError",
    "calibrate",
    "check_data",
    "check_release",
    "compare",
    "concepts",
    "distill",
    "evaluate",
    "export",
    "history",
    "import_classifier",
    "load_model",
    "parity",
    "parity_kit",
    "parity_results",
    "predict",
    "pretrain",
    "serve_app",
    "serve_parity",
    "threshold",
    "train",
    "tune",
]
