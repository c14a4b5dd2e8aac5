"""The layers of docs/architecture.md, and what a library must leave alone."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LEVELS = {"__main__": 4, "cli": 3, "api": 2, "export": 1, "calibration": 1}  # all else is the core, at 0


def imports_in(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def wrong_way(source, module):
    own = module.split(".")[1]
    imported = imports_in(source, module.rpartition(".")[0])
    parts = {name.split(".")[1] for name in imported if name.startswith("cofida_mobile.")} - {own}
    return {part for part in parts if part in LEVELS and LEVELS[part] >= LEVELS.get(own, 0)}


def test_imports_point_one_way():
    files = [path for folder in ("cofida_mobile", "export", "calibration") for path in (ROOT / folder).rglob("*.py")]
    assert len(files) > 100
    for path in files:
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("cofida_mobile.")
        assert not wrong_way(path.read_text(encoding="utf-8"), f"cofida_mobile.{name}"), path


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("data.splits", "from .. import api"),
        ("checkpoint", "def f():\n from .api.using import predict"),
        ("export.search", "from ..calibration import profile"),
        ("calibration.tuning.tune", "import cofida_mobile.export.info"),
        ("api.using", "from cofida_mobile.cli import show"),
    ],
)
def test_an_import_against_the_layers_is_noticed(module, line):
    assert wrong_way(line, f"cofida_mobile.{module}")


PROBE = """
import ctypes, sys, cv2, torch
from PIL import Image
torch.set_num_threads(2)
def settings():
    return Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, torch.get_num_threads(), cv2.getNumThreads()
before, torch.set_num_threads = settings(), None
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and details[1] == "mallopt" and sys.exit("mallopt"))
from cofida_mobile import api
from cofida_mobile.training.hardware import create_accelerator
create_accelerator()
api.predict(sys.argv[1], model=sys.argv[2])
assert settings() == before, (before, settings())
"""


def test_the_api_changes_no_setting_of_the_process(run, table):
    subprocess.run([sys.executable, "-c", PROBE, table, run], check=True)
