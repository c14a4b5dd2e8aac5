"""Parity on XNNPACK's ARM kernels: LiteRT's aarch64 build runs a kit under QEMU's user mode.

    python benchmarks/arm.py EXPORT KIT [--cpu cortex-a76]

Needs Debian with qemu-user. The first run unpacks Debian's arm64 Python and the aarch64 wheels into the cache;
nothing is installed on the system.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import cofida_mobile
from cofida_mobile import api
from cofida_mobile.cli import show_device
from cofida_mobile.export.device.kit import read_pixels
from cofida_mobile.export.exported import load_exported
from cofida_mobile.utils.files import private_cache, write_atomically

PYTHON = "3.11"  # Debian 12's
WHEELS = ("ai-edge-litert", "numpy", "pillow", "pillow-heif")
CPU_PARTS = {"cortex-a76": 0xD0B, "cortex-a53": 0xD03}  # with and without the dot-product instructions


def arm_system() -> Path:
    root = private_cache() / f"aarch64-litert-{version('ai-edge-litert')}"
    if not root.is_dir():
        print(f"Fetching an aarch64 Python and LiteRT into {root}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            unpack_python(Path(scratch), Path(scratch, "root"))
            unpack_wheels(Path(scratch, "root/wheels"))
            Path(scratch, "root").rename(root)
    return root


def unpack_python(state: Path, root: Path) -> None:
    """Apt is given a state of its own, in which it is an empty arm64 system."""
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    settings = (
        "APT::Architecture=arm64", "APT::Architectures=arm64", f"Dir::State={state}",
        f"Dir::State::status={state / 'status'}", f"Dir::Cache={state}",
    )  # fmt: skip
    apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    subprocess.run([*apt, "update"], check=True)
    wanted = [f"python{PYTHON}", "libstdc++6"]
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *wanted], check=True)
    for package in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


def unpack_wheels(target: Path) -> None:
    platforms = [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in range(17, 37)]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", *platforms]
    wheels = [f"{name}=={version(name)}" for name in WHEELS]
    subprocess.run([*pip, f"--python-version={PYTHON}", f"--target={target}", *wheels], check=True)


def describe_cpu(cpu: str, root: Path) -> None:
    """XNNPACK picks its kernels by /proc/cpuinfo, and crashes on the host's. QEMU looks under `root` first."""
    core = f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {CPU_PARTS[cpu]:#x}\n"
    cores = (f"processor\t: {index}\n{core}CPU revision\t: 0\n\n" for index in range(os.cpu_count() or 1))
    write_atomically(root / "proc/cpuinfo", "".join(cores))


def run_on(cpu: str, root: Path, model: Path, kit: Path, results: Path) -> None:
    describe_cpu(cpu, root)
    path = os.pathsep.join(map(str, (root / "wheels", Path(cofida_mobile.__file__).parents[1])))
    qemu = ["qemu-aarch64", "-cpu", cpu, "-L", root, "-E", f"PYTHONHOME={root / 'usr'}", "-E", f"PYTHONPATH={path}"]
    runner = Path(__file__).with_name("arm_runner.py")
    subprocess.run([*qemu, root / f"usr/bin/python{PYTHON}", runner, model, kit, results, cpu], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", type=Path)
    parser.add_argument("kit", type=Path, help="what `cofida-mobile parity EXPORT --kit KIT` wrote")
    parser.add_argument("--cpu", nargs="+", choices=CPU_PARTS, default=list(CPU_PARTS))
    arguments = parser.parse_args()
    if not shutil.which("qemu-aarch64"):
        sys.exit("qemu-aarch64 is missing: apt-get install qemu-user")
    model, root = arguments.export / "model.tflite", arm_system()
    here = load_exported(model).probabilities(read_pixels(arguments.kit))
    for cpu in arguments.cpu:
        with tempfile.TemporaryDirectory() as scratch:
            results = Path(scratch, "results.json")
            run_on(cpu, root, model, arguments.kit, results)
            apart = np.abs(json.loads(results.read_text())["runs"][0]["from_pixels"] - here).max(axis=1)
            print(f"{cpu} against this computer's LiteRT: mean {apart.mean():.1e}, max {apart.max():.1e}")
            show_device.verdict_of(lambda results=results: api.parity_results(arguments.export, results))


if __name__ == "__main__":
    main()
