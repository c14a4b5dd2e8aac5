"""The web pages (`sample_app/web`, which installs with the package) and the JavaScript runtime they need."""

import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from cofida_mobile.errors import InputError
from cofida_mobile.utils.files import private_cache, sha256
from cofida_mobile.utils.progress import note

from ..folder import ExportFolder
from .server import serving

WEB = Path(str(files("cofida_mobile.web")))
MODEL = "model.tflite"
NPM_SECONDS = 600
_LOCK = "package-lock.json"


OnReady = Callable[[str], object]  # is given the page's address


def serve_app(folder: Path, lan: bool, port: int, on_ready: OnReady) -> None:
    """Until interrupted."""
    ExportFolder(folder).require_passed(model_of(folder).name)
    with serving(page_files(folder, "index.html"), lan, port) as address:
        on_ready(address)
        threading.Event().wait()


def model_of(folder: Path) -> Path:
    if not (model := folder / MODEL).is_file():
        raise InputError(f"{folder}: holds no {MODEL}, which a page needs; add it with `export --target tflite`")
    return model


def page_files(folder: Path, page: str) -> dict[str, Path]:
    """Everything that `page` may load, by its address. The page itself has the empty one."""
    model, runtime = model_of(folder), fetched_runtime()
    ours = {path.name: path for path in WEB.iterdir() if path.suffix in (".js", ".css")}
    theirs = (path for path in runtime.rglob("*") if path.suffix in (".js", ".wasm"))
    return {"": WEB / page, MODEL: model, **ours, **{path.relative_to(runtime).as_posix(): path for path in theirs}}


def fetched_runtime() -> Path:
    """The folder that holds `node_modules`, with exactly the versions and hashes of the lock file."""
    kept = private_cache() / f"web-{sha256(WEB / _LOCK)[:16]}"
    with FileLock(kept.with_suffix(".lock")):
        if not kept.is_dir():
            _fetch(kept)
    return kept


def _fetch(kept: Path) -> None:
    if not (npm := shutil.which("npm")):
        raise InputError("Node.js is missing: install it, so that npm can fetch LiteRT.js to run the model in a page")
    note(f"Fetching LiteRT.js with npm. This happens once; it is kept in {kept}")
    with tempfile.TemporaryDirectory(dir=kept.parent) as drafts:
        draft = Path(drafts, "runtime")
        draft.mkdir()
        for name in ("package.json", _LOCK):
            shutil.copyfile(WEB / name, draft / name)
        command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        try:
            done = subprocess.run(command, cwd=draft, capture_output=True, text=True, timeout=NPM_SECONDS)
        except subprocess.TimeoutExpired:
            raise InputError(f"npm did not fetch LiteRT.js within {NPM_SECONDS // 60} minutes") from None
        if done.returncode:
            raise InputError(f"npm could not fetch LiteRT.js:\n{done.stderr.strip()}")
        draft.rename(kept)
