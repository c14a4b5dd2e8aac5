"""The public functions: one for each command. Each imports what it needs when it is called.

They raise `InputError` for input that cannot be used, and `CheckFailedError` when a check fails.
"""

from ..errors import CheckFailedError, InputError, UnreadablePhotosError
from .cameras import calibrate, tune
from .exporting import export, parity, parity_kit, parity_results, serve_app, serve_parity
from .training import check_data, concepts, distill, import_classifier, pretrain, train
from .using import compare, evaluate, history, load_model, predict, threshold

__all__ = [
    "CheckFailedError",
    "InputError",
    "UnreadablePhotosError",
    "calibrate",
    "check_data",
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
