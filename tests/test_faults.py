"""Whole commands in a process of their own, under the limits and accidents of a real machine."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import pytest
from conftest import QUICK_RECIPE, write_lesions
from PIL import Image

PROGRAM = [sys.executable, "-m", "cofida_mobile"]
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore the limit")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name}


def under(limit, amount, *arguments, **options):
    def restrict():
        resource.setrlimit(limit, (amount, amount))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    return subprocess.run([*PROGRAM, *arguments], preexec_fn=restrict, capture_output=True, text=True, **options)


def says_only(result, *words):
    assert "Traceback" not in result.stderr
    assert all(word in result.stderr.splitlines()[-1] for word in words)


@ON_LINUX
def test_input_past_the_limits_is_refused_in_little_memory(tmp_path):
    (tmp_path / "rows.csv").write_text("path\n" + "a\n" * 2_000_001)
    with (tmp_path / "bytes.csv").open("wb") as file:
        file.truncate(501 * 2**20)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for part in range(51):
            book.writestr(f"xl/{part}.xml", bytes(10 * 2**20))
    for name in ("rows.csv", "bytes.csv", "packed.xlsx"):
        result = under(resource.RLIMIT_DATA, 500 * 2**20, "evaluate", tmp_path / name)
        assert result.returncode == 2
        says_only(result, name, "limit")


@ON_LINUX
def test_200_megapixels_fit_in_little_memory(shared_export, tmp_path):
    Image.new("L", (16_320, 12_240), 150).save(photo := tmp_path / "named wrongly.png", "JPEG")
    result = under(resource.RLIMIT_DATA, 500 * 2**20, "predict", photo, "--model", shared_export / "model.tflite")
    assert (result.returncode, "of 1 flagged" in result.stdout) == (0, True)


def test_a_disk_that_fills_loses_nothing(exported, run, table, tmp_path):
    before = contents(exported)
    result = under(resource.RLIMIT_FSIZE, 100_000, "export", "--target", "coreml", "--model", run, "--out", exported)
    assert result.returncode == 2
    says_only(result, str(exported))
    assert contents(exported) == before


@pytest.mark.parametrize(
    ("name", "stop"), [("train", signal.SIGINT), ("export", signal.SIGINT), ("tune", signal.SIGKILL)]
)
def test_a_stopped_command_leaves_the_earlier_result(name, stop, exported, run, table, recipe, tmp_path):
    folder = exported if name == "export" else shutil.copytree(run, tmp_path / "run")
    phone = write_lesions(tmp_path / "phone", 30, seed=5)
    line, sign = {
        "tune": ([phone, "--model", run, "--recipe", recipe], "private/resume/tuning 1.safetensors"),
        "train": ([table, "--recipe", recipe], "private/resume/teacher.safetensors"),
        "export": (["--target", "all", "--model", run], ".unverified/model.mlpackage"),
    }[name]
    before = {path: content for path, content in contents(folder).items() if "private" not in path.parts}
    process = subprocess.Popen(
        [*PROGRAM, name, *line, "--out", folder, "--overwrite"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    while not (folder / sign).exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(stop)
    said = process.communicate()[1]
    expected = (130, False, True) if stop == signal.SIGINT else (-stop, False, False)
    assert (process.returncode, "Traceback" in said, "Interrupted" in said) == expected, said
    assert before.items() <= contents(folder).items()


def test_ctrl_c_inside_a_finaliser_stops_the_command_without_a_traceback():
    program = """
import signal
from cofida_mobile import cli
class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.app = lambda: bool(Finalised())
cli.main()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr, "Interrupted" in result.stderr) == (130, False, True)


def test_a_backbone_that_cannot_be_fetched(table, tmp_path):
    (recipe := tmp_path / "r.toml").write_text(QUICK_RECIPE.replace("pretrained = false", ""))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    line = [*PROGRAM, "train", table, "--recipe", recipe, "--out", tmp_path / "run"]
    result = subprocess.run(line, capture_output=True, text=True, env=offline)
    assert (result.returncode, (tmp_path / "run").exists()) == (2, False)
    says_only(result, "test_resnet", "huggingface.co")
