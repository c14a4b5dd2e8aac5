"""The web app in Chromium at a phone's size.

    python benchmarks/device.py parity EXPORT MILK10K --kit KIT    real photos; then the same with a broken page
    python benchmarks/device.py latency EXPORT [PHOTO...]          from picked to answer; needs a quiet machine

KIT is kept, for `arm.py`. It holds photos of MILK10k.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from cofida_mobile import api
from cofida_mobile.cli import show_device
from cofida_mobile.data import read_data
from cofida_mobile.export.device import photo_files
from cofida_mobile.export.device.browser import await_verdict, kit_files
from cofida_mobile.export.device.page import WEB, page_files
from cofida_mobile.export.device.server import serving
from cofida_mobile.export.folder import ExportFolder
from cofida_mobile.imaging.generated import random_lesions

PHOTOS, FULL_SIZE_EVERY = 200, 10
PICKS = 9
SOFTWARE_GPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
# The start of a line of photo.js, and what is put before it.
BREAKAGES = {
    "swapped channels": ("const to =", "if (channels === 4) [red, blue] = [blue, red];"),
    "centre crop": (
        "const { data,",
        "const side = Math.min(box.width, box.height);"
        "box = { x: (box.width - side) >> 1, y: (box.height - side) >> 1, width: side, height: side };",
    ),
}
# From the input's change event to the first frame after the answer is shown.
STOPWATCH = """() => {
    window.taken = new Promise((resolve) => {
        let started;
        addEventListener("change", () => (started = performance.now()), { capture: true });
        const answer = document.getElementById("answer");
        const stop = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
        new MutationObserver(() => answer.hidden || stop()).observe(answer, { attributes: true });
    });
}"""


@contextmanager
def phone(arguments: list[str]) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        print(f"Chromium {browser.version}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        yield browser.new_page(viewport={"width": 390, "height": 800}, is_mobile=True, has_touch=True)


def gather_photos(milk10k: Path, folder: Path) -> None:
    """Clinical test photos. Every tenth is enlarged to a rotated 12-MP JPEG, half of those in Display P3."""
    samples = [s for s in read_data(milk10k).samples if (s.split, s.domain) == ("test", "clinical")]
    for index, sample in enumerate(sorted(samples, key=lambda sample: sample.digest)[:PHOTOS]):
        turn, plain = divmod(index, FULL_SIZE_EVERY)
        if plain:
            shutil.copyfile(sample.path, folder / sample.path.name)
            continue
        kind = replace(photo_files.FULL_SIZE, size=(4032, 3024), orientation=(6, 8, 3)[turn % 3], p3=turn % 2 == 0)
        with Image.open(sample.path) as photo:
            (folder / f"{index}.jpg").write_bytes(photo_files.encode(np.asarray(photo), kind, index))


def parity(export: Path, milk10k: Path, kit: Path, webgpu: bool) -> None:
    folder = ExportFolder.existing(export)
    checkpoint = api.load_model(folder.reference)
    with tempfile.TemporaryDirectory() as scratch, phone(SOFTWARE_GPU if webgpu else []) as page:
        if not kit.exists():
            gather_photos(milk10k, Path(scratch))
            api.parity_kit(export, kit, data=scratch)
        files = page_files(export, "parity.html") | kit_files(kit)

        def visit(address: str) -> None:
            page.goto(address)
            page.wait_for_selector("#progress", state="hidden", timeout=0)

        source, script = (WEB / "photo.js").read_text(encoding="utf-8"), Path(scratch, "photo.js")
        files["photo.js"] = script
        broken = {name: source.replace(line, extra + line) for name, (line, extra) in BREAKAGES.items()}
        for name, text in {"as it is": source, **({} if webgpu else broken)}.items():
            print(f"\nThe page, {name}:")
            script.write_text(text, encoding="utf-8")
            try:
                show_device.verdict_of(lambda: await_verdict(folder, checkpoint, files, False, 0, visit))
            except api.CheckFailedError as error:
                print(error)


def latency(export: Path, photos: list[Path]) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(page_files(export, "index.html"), False, 0) as address,
        phone([]) as page,
    ):
        generated = Path(scratch, "rotated-display-p3.jpg")
        generated.write_bytes(photo_files.encode(random_lesions(1, 384)[0], photo_files.FULL_SIZE, seed=0))
        for photo in (generated, *photos):
            times = []
            for _ in range(PICKS):  # each on a fresh page, since a user's first photo is the slowest
                page.goto(address)
                page.wait_for_selector("#library:enabled", state="attached")
                page.evaluate(STOPWATCH)
                page.set_input_files("#library", photo)
                times.append(page.evaluate("window.taken"))
            with Image.open(photo) as file:
                size = f"{file.width * file.height / 1e6:.1f} MP, {photo.stat().st_size / 1e6:.1f} MB"
            print(f"{photo.name} ({size}): median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")
        print(f"Load afterwards {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    checked, timed = commands.add_parser("parity"), commands.add_parser("latency")
    for command, function in ((checked, parity), (timed, latency)):
        command.add_argument("export", type=Path)
        command.set_defaults(function=function)
    checked.add_argument("milk10k", type=Path)
    checked.add_argument("--kit", type=Path, required=True, help="written if it does not exist")
    checked.add_argument("--webgpu", action="store_true", help="add WebGPU on Chromium's software GPU")
    timed.add_argument("photos", type=Path, nargs="*")
    arguments = vars(parser.parse_args())
    arguments.pop("function")(**arguments)


if __name__ == "__main__":
    main()
