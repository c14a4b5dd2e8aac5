"""Getting a model onto a phone."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..choices import Precision, Target
from .arguments import PathLike, announce, check_choice, open_checkpoint, open_data

if TYPE_CHECKING:
    from ..data import Dataset
    from ..export.device.kit import Kit
    from ..export.device.verdict import DeviceVerdict
    from ..export.parity.results import Parity


def export(
    target: Target,
    *,
    model: PathLike | None = None,
    precision: Precision = "int8",
    data: PathLike | None = None,
    out: PathLike = "exported",
    overwrite: bool = False,
) -> Parity:
    """Write phone models, read them back, and keep them only if they answer as the checkpoint does.

    Args:
        target: "coreml", "tflite" or "all".
        model: A checkpoint or a run's folder. By default, the starter.
        precision: "int8" (weights and activations), "w8" (weights only), "fp16" or "fp32".
        data: Real photos to judge the files on. They need no labels. Generated images fill any gap.
        out: The export folder.
        overwrite: Replace another model's files in `out`, or files that were changed since their export.

    Returns:
        The verdict and the measurements for each file and runtime.

    Raises:
        InputError: The model or the photos cannot be used, or `out` holds something else.
        CheckFailedError: A file did not pass, and none was written. Its `parity` holds the measurements.

    Example:
        >>> api.export("all", model="runs/mine", data="photos/").passed
    """
    check_choice(target, Target)
    check_choice(precision, Precision)
    from ..export.exporter import export

    dataset = _photos(data)
    return export(open_checkpoint(model), target, precision, dataset, Path(out), overwrite)


def parity(folder: PathLike, *, data: PathLike | None = None) -> Parity:
    """Repeat the parity check of an export folder, on this machine's runtimes.

    Args:
        folder: What `export` wrote.
        data: Real photos to judge on, as for `export`.

    Returns:
        The verdict and the measurements for each file and runtime.

    Raises:
        InputError: The folder holds no export, or the photos cannot be read.
        CheckFailedError: A file did not pass. One that failed is moved to `failed/`.

    Example:
        >>> print(api.parity("exported", data="photos/").entries[0].agreement.mean_error)
    """
    from ..export.exporter import recheck
    from ..export.folder import ExportFolder

    exported = ExportFolder.existing(Path(folder))
    return recheck(exported, open_checkpoint(exported.reference), _photos(data))


def parity_kit(folder: PathLike, out: PathLike, *, data: PathLike | None = None, overwrite: bool = False) -> Kit:
    """Write the kit that an app's parity test runs on a device.

    Args:
        folder: What `export` wrote.
        out: The kit's folder.
        data: Real photos to put in it, without their names or metadata. By default it holds only generated images.
        overwrite: Replace an earlier kit in `out`.

    Returns:
        The kit's manifest.

    Raises:
        InputError: The folder holds no export, a photo cannot be read, or `out` holds something else.

    Example:
        >>> api.parity_kit("exported", "kit")
    """
    from ..export.device.kit import write_kit
    from ..export.folder import ExportFolder

    exported = ExportFolder.existing(Path(folder))
    dataset = _photos(data)
    return write_kit(exported, open_checkpoint(exported.reference), dataset, Path(out), overwrite)


def parity_results(folder: PathLike, results: PathLike) -> DeviceVerdict:
    """Judge what a device's parity test wrote, and record the verdict in the export folder.

    Args:
        folder: The export that the kit was written from.
        results: The JSON file from the device.

    Returns:
        The verdict for each of the device's compute units.

    Raises:
        InputError: The results cannot be read.
        CheckFailedError: They are incomplete, of another model, or outside the gate. The message says whether the
            model or the app is at fault.

    Example:
        >>> api.parity_results("exported", "results.json").verdict
    """
    from ..export.device.judge import judge
    from ..export.device.results import Results
    from ..export.folder import ExportFolder

    exported = ExportFolder.existing(Path(folder))
    reported = Results.read(Path(results))
    return judge(exported, open_checkpoint(exported.reference), reported)


def serve_parity(
    folder: PathLike,
    *,
    data: PathLike | None = None,
    lan: bool = False,
    port: int = 0,
    on_ready: Callable[[str], object] = print,
) -> DeviceVerdict:
    """Serve the parity test to a browser, and wait for its verdict.

    Args:
        folder: What `export` wrote, with a `model.tflite`.
        data: Real photos to send to the browser. By default it gets only generated images.
        lan: Listen on the local network, for a phone, and not only on this machine.
        port: The port. By default, a free one.
        on_ready: Is called with the address to open.

    Returns:
        The verdict for each of the browser's compute units.

    Raises:
        InputError: The folder holds no such model, or Node.js is missing.
        CheckFailedError: As for `parity_results`.

    Example:
        >>> api.serve_parity("exported", on_ready=webbrowser.open).verdict
    """
    from ..export.device.browser import serve_parity
    from ..export.folder import ExportFolder

    exported = ExportFolder.existing(Path(folder))
    dataset = _photos(data)
    return serve_parity(exported, open_checkpoint(exported.reference), dataset, lan, port, on_ready)


def serve_app(folder: PathLike, *, lan: bool = False, port: int = 0, on_ready: Callable[[str], object] = print) -> None:
    """Serve the sample web app with an export's model. It returns only by KeyboardInterrupt.

    Args:
        folder, lan, port, on_ready: As for `serve_parity`.

    Raises:
        InputError: The folder holds no `model.tflite`, or Node.js is missing.

    Example:
        >>> api.serve_app("exported", on_ready=webbrowser.open)
    """
    from ..export.device.page import model_of, serve_app
    from ..export.exported import load_exported

    model = load_exported(model_of(Path(folder)))
    announce(model.path, model.identity, "LiteRT.js")
    serve_app(Path(folder), lan, port, on_ready)


def _photos(data: PathLike | None) -> Dataset | None:
    """Parity needs no labels, so any folder of photos will do."""
    return open_data(data, labelled=False) if data else None
