"""`parity --serve`: give a browser the kit, and judge what it sends back."""

from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.data import Dataset
from cofida_mobile.errors import CheckFailedError, InputError, ParityFailedError
from cofida_mobile.utils.progress import note
from cofida_mobile.utils.scratch import scratch_folder

from ..folder import ExportFolder
from .judge import judge
from .kit import MANIFEST, Kit, write_kit
from .page import OnReady, page_files
from .results import Results
from .server import serving
from .verdict import DeviceVerdict


def serve_parity(
    folder: ExportFolder, checkpoint: Checkpoint, data: Dataset | None, lan: bool, port: int, on_ready: OnReady
) -> DeviceVerdict:
    page = page_files(folder.path, "parity.html")  # first, so that a missing Node.js is told at once
    with scratch_folder() as scratch:
        kit = scratch / "kit"
        if write_kit(folder, checkpoint, data, kit, overwrite=False).real and lan:
            note("Those photos will cross the local network unencrypted, to whoever has the address.")
        return await_verdict(folder, checkpoint, page | kit_files(kit), lan, port, on_ready)


def kit_files(kit: Path) -> dict[str, Path]:
    names = [MANIFEST, *(name for image in Kit.read(kit / MANIFEST).images for name in (image.file, image.pixels))]
    return {f"kit/{name}": kit / name for name in names}


def await_verdict(
    folder: ExportFolder, checkpoint: Checkpoint, files: Mapping[str, Path], lan: bool, port: int, on_ready: OnReady
) -> DeviceVerdict:
    """Serve `files` until a page has sent its results. The page is told the verdict too."""
    outcomes: SimpleQueue[DeviceVerdict | Exception] = SimpleQueue()

    def receive(content: bytes) -> dict[str, Any]:
        results = Results.parse(content, Path("results"))
        try:
            verdict = judge(folder, checkpoint, results)
        except (CheckFailedError, InputError, OSError) as error:
            outcomes.put(error)
            return _reply(error.parity) if isinstance(error, ParityFailedError) else _refusal(error)
        outcomes.put(verdict)
        return _reply(verdict)

    with serving(files, lan, port, receive) as address:
        on_ready(address)
        outcome = outcomes.get()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _reply(verdict: DeviceVerdict) -> dict[str, Any]:
    return verdict.model_dump(mode="json") | {"faults": verdict.faults()}


def _refusal(error: Exception) -> dict[str, Any]:
    return {"verdict": "fail", "faults": [str(error)], "units": []}
