"""Tests build their own small inputs: drawn lesions, and tiny backbones trained on them."""

import csv
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pillow_heif
import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from PIL import Image

from cofida_mobile import api, cli
from cofida_mobile.imaging.generated import TRAITS, draw_lesion
from cofida_mobile.utils import allocator

# Sums then run in one order, so the tiny models come out the same on any number of cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ.setdefault("ACCELERATE_MIXED_PRECISION", "no")  # set it to bf16 to run the whole suite in that
torch.set_num_threads(1)
allocator.keep_freed_memory()
allocator.collect_seldom()
pillow_heif.register_heif_opener()  # for the tests that write HEIC

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

TINY_RECIPE = """
image_size = 48
batch_size = 16
pretrained = false
[teacher]
backbone = "test_efficientnet"
hidden = 16
epochs = 6
learning_rate = 3e-3
[student]
backbone = "test_resnet"
hidden = 16
epochs = 10
learning_rate = 3e-3
"""
# Learns next to nothing, for tests that only need a run.
QUICK_RECIPE = TINY_RECIPE.replace("epochs = 10", "epochs = 1").replace("epochs = 6", "epochs = 1")
QUICK_RECIPE = QUICK_RECIPE.replace("test_efficientnet", "test_resnet") + "[int8]\nepochs = 0\n"


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """Gives a folder that `build` has filled. Whichever worker asks first builds it, and the others wait."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder(name, build=lambda folder: None):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder


@pytest.fixture(scope="session", autouse=True)
def shared_cache(built_once):
    os.environ["COFIDA_CACHE"] = str(folder := built_once("cache"))
    return folder


@pytest.fixture(autouse=True)
def own_cache(shared_cache, tmp_path_factory, monkeypatch):
    """It starts with what the shared fixtures stored, and what a test adds reaches no other test."""
    monkeypatch.setenv("COFIDA_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    for path in shared_cache.glob("[hw]*"):  # histories, and the web runtime
        (folder / path.name).symlink_to(path)


@pytest.fixture(scope="session")
def real_data():
    if "COFIDA_DATA" not in os.environ:
        pytest.skip("COFIDA_DATA is not set")
    return Path(os.environ["COFIDA_DATA"])


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_lesions(folder, count, seed=0):
    """A table of lesions, each drawn in two domains. The large, dark ones are mostly melanomas."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    rows = []
    for lesion in range(count):
        label = ("melanoma", "nevus", "bcc")[lesion % 3]
        traits = random.random(TRAITS)
        traits[4] = traits[8] = dark = random.uniform(0.55, 1) if label == "melanoma" else random.uniform(0, 0.6)
        for domain in ("dermoscopic", "clinical"):
            name = f"patient{seed}x{lesion}_{domain}.png"
            Image.fromarray(draw_lesion(traits, int(random.integers(2**32)), 64)).save(folder / name)
            rows.append(
                {
                    "path": name,
                    "label": label,
                    "group": f"patient{seed}x{lesion}",
                    "domain": domain,
                    "concept_dark": f"{dark:.3f}",
                    "concept_red": f"{traits[9]:.3f}",
                }
            )
    return write_table(folder / "lesions.csv", rows)


@pytest.fixture(scope="session")
def table(built_once):
    return built_once("lesions", lambda folder: write_lesions(folder, 150)) / "lesions.csv"


@pytest.fixture(scope="session")
def few(built_once):
    """For tests that only need a run."""
    return built_once("few", lambda folder: write_lesions(folder, 24, seed=2)) / "lesions.csv"


@pytest.fixture(scope="session")
def recipe(built_once):
    return built_once("recipe", lambda folder: (folder / "tiny.toml").write_text(TINY_RECIPE)) / "tiny.toml"


@pytest.fixture(scope="session")
def run(built_once, table, recipe):
    """A finished run. Tests must not change it."""
    return built_once("run", lambda folder: api.train(table, folder, recipe=recipe))


@pytest.fixture(scope="session")
def shared_export(built_once, run):
    return built_once("export", lambda folder: api.export("all", model=run, out=folder))


@pytest.fixture
def exported(shared_export, tmp_path):
    """That run in int8 in both formats, as a copy that a test may damage."""
    return shutil.copytree(shared_export, tmp_path / "exported")


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs the command line in this process, which saves importing PyTorch each time."""

    def run_command(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["cofida-mobile", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        out, err = capfd.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return run_command
