"""The sample app and `parity --serve`, end to end in Chromium at a phone's size."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from cofida_mobile import api
from cofida_mobile.errors import CheckFailedError, ParityFailedError
from cofida_mobile.export.device import photo_files
from cofida_mobile.export.device.browser import await_verdict, kit_files
from cofida_mobile.export.device.judge import MAX_PIXEL_ERROR
from cofida_mobile.export.device.page import WEB, page_files
from cofida_mobile.export.device.server import serving
from cofida_mobile.export.folder import ExportFolder
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import read_photo

pytestmark = pytest.mark.skipif(not (shutil.which("chromium") and shutil.which("npm")), reason="needs Chromium and npm")
expect.set_options(timeout=60_000)

PHONE = {"viewport": {"width": 375, "height": 553}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Under any name but localhost, our own server is what a phone sees: plain HTTP, and no secure context.
        arguments = ["--host-resolver-rules=MAP laptop.test 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def page(browser):
    with browser.new_context(**PHONE) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def folder(built_once, run):
    """In fp32, so that nothing but a fault in the page can fail it."""
    return ExportFolder(built_once("web", lambda out: api.export("tflite", model=run, precision="fp32", out=out)))


@pytest.fixture(scope="module")
def kit(built_once, folder):
    return built_once("web kit", lambda out: api.parity_kit(folder.path, out))


@pytest.fixture(scope="module")
def model(shared_export):
    """The app is tested in int8."""
    return api.load_model(shared_export / "model.tflite")


@pytest.fixture
def app(page, shared_export):
    with serving(page_files(shared_export, "index.html"), False, 0) as address:
        open_app(page, address)
        yield page


def open_app(page, address):
    page.goto(address)
    expect(page.locator("#library")).to_be_enabled()


@contextmanager
def started(*arguments):
    """The real command, and the address that it prints."""
    command = [sys.executable, "-P", "-m", "cofida_mobile", *map(str, arguments)]  # -P: the installed one
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(line.split()[1] for line in process.stderr if line.startswith("Open "))
        finally:
            process.kill()


def edited(tmp_path, name, old, new):
    source = (WEB / name).read_text(encoding="utf-8")
    assert old in source
    (tmp_path / name).write_text(source.replace(old, new), encoding="utf-8")
    return {name: tmp_path / name}


def run_parity(page, folder, kit, replaced):
    def visit(address):
        page.goto(address)
        expect(page.locator("#progress")).to_be_hidden()
        assert page.inner_text("#verdict") != "Interrupted"

    files = page_files(folder.path, "parity.html") | kit_files(kit) | replaced
    return await_verdict(folder, api.load_model(folder.reference), files, False, 0, visit)


def pick(page, path):
    page.evaluate("document.getElementById('answer').hidden = true")
    page.set_input_files("#library", path)
    return shown_score(page)


def shown_score(page):
    expect(page.locator("#answer:not(.stale)")).to_be_visible()
    return float(page.inner_text("#score").rstrip("%")) / 100


def score_of(model, path, box=None):
    pixels = read_photo(path, model.description.preprocessing.size, box)
    return model.description.task.scores(model.probabilities(pixels[None]))[0]


def usable_photos(model, table):
    """From the lowest score to the highest, of those that are far from a retake."""
    paths = sorted(table.parent.glob("*_clinical.png"))[:40]
    outputs = model.outputs(np.stack([read_photo(path, model.description.preprocessing.size) for path in paths]))
    return [paths[index] for index in np.argsort(outputs.probabilities[:, 1]) if outputs.retake[index, 0] > 0.7]


def pixels_in_browser(page, path, size, box=None):
    page.evaluate("document.body.append(Object.assign(document.createElement('input'), {type: 'file', id: 'probe'}))")
    page.set_input_files("#probe", path)
    script = """async ([size, box]) => {
        const { decode, prepare } = await import("./photo.js");
        const input = document.getElementById("probe");
        input.remove();
        return Array.from(prepare(await decode(input.files[0]), size, box ?? undefined));
    }"""
    return np.reshape(page.evaluate(script, [size, box]), (size, size, 3))


def test_int8_passes_on_plain_http_and_says_what_it_could_not_try(page, exported, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(random_lesions(1, 128)[0]).save(photos / "spot.heic")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    with started("parity", exported, "--serve", "--data", photos) as (process, address):
        address = address.replace("127.0.0.1", "laptop.test")
        page.goto(address)
        expect(page.locator("#progress")).to_be_hidden()
        assert page.inner_text("#verdict") == "Passed", page.inner_text("#detail")
        out, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert len(re.findall(r"^WebAssembly +from (pixels|files) .* PASS$", out, re.MULTILINE)) == 2
    assert "Not tried: WebGPU: Plain HTTP is not a secure context" in out
    assert "Not tried: photos/0000.heic" in out
    assert page.evaluate("crypto.subtle") is None
    assert all(url.startswith(address) for url in requests)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


CENTRE_CROP = """const side = Math.min(photo.width, photo.height);
  box = { x: (photo.width - side) >> 1, y: (photo.height - side) >> 1, width: side, height: side };"""
SWAP = "if (channels === 4) [red, blue] = [blue, red];"
BREAKAGES = {
    "swapped channels": ("photo.js", "const to =", SWAP + "const to =", "preparation"),
    "centre crop": ("photo.js", "const { data,", CENTRE_CROP + "const { data,", "preparation"),
    "a tensor fed backwards": ("classifier.js", "Tensor(pixels,", "Tensor(pixels.toReversed(),", "model"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_page_fails_with_the_fault_in_its_place(page, folder, kit, tmp_path, breakage):
    *edit, at_fault = BREAKAGES[breakage]
    with pytest.raises(ParityFailedError) as failed:
        run_parity(page, folder, kit, edited(tmp_path, *edit))
    verdict = failed.value.parity
    assert verdict.at_fault == [at_fault]
    assert verdict.units[0].from_pixels.verdict == ("pass" if at_fault == "preparation" else "fail")
    assert page.inner_text("#verdict") == "Failed"
    assert at_fault in page.inner_text("#detail")
    assert (folder.path / "model.tflite").is_file()


def test_a_model_that_does_not_load_ends_the_wait(page, folder, kit, tmp_path):
    with pytest.raises(CheckFailedError, match="WebAssembly: The model is newer"):
        run_parity(page, folder, kit, edited(tmp_path, "model-info.js", "NEWEST_FORMAT = 3", "NEWEST_FORMAT = 2"))


def test_the_app_answers_as_the_package_does_and_sends_nothing(page, shared_export, table, model, tmp_path):
    low, *_, high = usable_photos(model, table)
    (large := tmp_path / "12 MP.jpg").write_bytes(photo_files.encode(read_photo(high, 64), photo_files.FULL_SIZE, 0))
    threshold, requests, decisions = model.description.threshold.value, [], set()
    with started("app", shared_export) as (_, address):
        open_app(page, address)
        page.on("request", lambda request: requests.append(request.url))
        for path in (low, large, high):
            assert pick(page, path) == pytest.approx(score_of(model, path), abs=0.02)
            decisions.add(page.inner_text("#decision") == "Flagged")
    assert decisions == {True, False}
    assert float(page.inner_text("#threshold").rstrip("%")) / 100 == pytest.approx(threshold, abs=0.001)
    assert re.search(r"\d+ ms", page.inner_text("#latency"))
    for said in ("not a diagnosis", "only for melanoma", "No other disease is flagged"):
        assert said in page.inner_text(".notice")
    assert requests == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_frame_chooses_what_is_classified(app, table, model, tmp_path):
    low, high = (read_photo(usable_photos(model, table)[index], 200) for index in (0, -1))
    Image.fromarray(np.vstack([np.hstack([low, low]), np.hstack([low, high])])).save(path := tmp_path / "four.png")
    app.set_input_files("#library", path)
    app.locator("#zoom").fill("2")
    stage = app.locator("#stage").bounding_box()
    scores = []
    for share, box in ((0.1, (0, 0, 200, 200)), (0.9, (200, 200, 400, 400))):
        app.locator("#stage").scroll_into_view_if_needed()
        app.tap("#stage", position={"x": share * stage["width"], "y": share * stage["height"]})
        scores.append(shown_score(app))
        assert scores[-1] == pytest.approx(score_of(model, path, box), abs=0.02)
    assert abs(scores[1] - scores[0]) > 0.2


def test_a_bad_photo_gets_a_retake_and_no_score_and_a_bad_file_clears_the_answer(app, model, table, tmp_path):
    good = usable_photos(model, table)[0]
    with Image.open(good) as photo:
        photo.point(lambda level: level // 12).save(tmp_path / "too_dark.png")
        photo.point(lambda level: 245 + level // 25).save(tmp_path / "glare.png")
    for photo in api.predict([tmp_path / "too_dark.png", tmp_path / "glare.png"], model=model.path).photos:
        pick(app, good)
        app.set_input_files("#library", photo.path)
        expect(app.locator("#decision")).to_have_text("Please retake")
        assert {"no_lesion": "No spot"}.get(photo.retake, photo.retake.replace("_", " ")) in app.inner_text("#meaning")
        assert not re.search(r"\d|hreshold", app.inner_text("#answer"))
    (tmp_path / "text.jpg").write_text("no photo")
    app.set_input_files("#library", tmp_path / "text.jpg")
    expect(app.locator("#error")).to_contain_text("cannot read")
    expect(app.locator("#answer")).to_be_hidden()


def test_pixels_are_pythons(app, tmp_path):
    (picture,) = random_lesions(1, 192, seed=1)
    (path := tmp_path / "photo.jpg").write_bytes(photo_files.encode(picture, photo_files.kind_for(6), seed=0))
    assert np.abs(pixels_in_browser(app, path, 192) - read_photo(path, 192)).max() <= 2
    enlarged = pixels_in_browser(app, path, 64, {"x": 300, "y": 350, "width": 40, "height": 30})
    assert np.abs(enlarged - read_photo(path, 64, (300, 350, 340, 380)))[1:-1, 1:-1].max() <= 2


def test_real_phones_files_are_prepared_as_in_python(app, real_data):
    paths = sorted((real_data / "phone_files").glob("*.jpg"))
    errors = {path.name: np.abs(pixels_in_browser(app, path, 96) - read_photo(path, 96)).mean() for path in paths}
    assert max(errors.values()) < MAX_PIXEL_ERROR, errors


def test_an_answer_that_is_no_number_is_an_error(page, folder, kit, tmp_path):
    broken = edited(tmp_path, "classifier.js", "await tensor.data()", "pixels[0] ? [NaN, NaN] : await tensor.data()")
    with serving(page_files(folder.path, "index.html") | broken, False, 0) as address:
        open_app(page, address)
        page.set_input_files("#library", kit / "photos/0002.jpg")
        expect(page.locator("#error")).to_contain_text("not a number")
        expect(page.locator("#answer")).to_be_hidden()


def is_in_view(page, selector):
    """Its top and bottom are on the screen, with nothing on top of them."""
    return page.locator(selector).evaluate(
        """node => { const { left, top, bottom, width } = node.getBoundingClientRect();
        return [top + 3, bottom - 3].every(y => node.contains(document.elementFromPoint(left + width / 2, y))); }"""
    )


@pytest.mark.parametrize(("width", "height"), [(375, 553), (553, 375), (667, 331)])
def test_the_decision_and_errors_are_in_view_on_a_small_screen(app, model, table, tmp_path, width, height):
    app.set_viewport_size({"width": width, "height": height})
    pick(app, usable_photos(model, table)[-1])
    assert all(is_in_view(app, selector) for selector in ("#decision", "#meaning", ".actions"))
    (tmp_path / "text.jpg").write_text("no photo")
    app.set_input_files("#library", tmp_path / "text.jpg")
    expect(app.locator("#error")).to_be_visible()
    assert is_in_view(app, "#error")


def test_a_swipe_over_the_photo_scrolls_and_leaves_the_frame(app, model, table, tmp_path):
    Image.fromarray(read_photo(usable_photos(model, table)[-1], 300)).save(path := tmp_path / "large.png")
    pick(app, path)
    app.locator("#zoom").fill("1.5")
    frame, stage = app.get_attribute(".frame", "style"), app.locator("#stage").bounding_box()
    touch = app.context.new_cdp_session(app)
    for kind, rise in [("Start", 0), *(("Move", rise) for rise in range(10, 130, 10)), ("End", None)]:
        points = [] if rise is None else [{"x": stage["x"] + 20, "y": stage["y"] + 150 - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    app.wait_for_timeout(300)
    assert app.evaluate("document.querySelector('main').scrollTop") > 0
    assert app.get_attribute(".frame", "style") == frame


def test_a_webp_is_turned_by_its_exif(app, tmp_path):
    photo = Image.fromarray(random_lesions(1, 120, seed=2)[0][:80])
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        photo.save(path := tmp_path / f"{orientation}.webp", lossless=True, exif=exif)
        assert np.abs(pixels_in_browser(app, path, 48) - read_photo(path, 48)).max() <= 2


@pytest.mark.parametrize("lost", ["model.tflite", "classifier.js", "*.wasm"])
def test_a_dropped_network_gives_a_plain_message_and_a_retry(page, shared_export, lost):
    with serving(page_files(shared_export, "index.html"), False, 0) as address:
        page.route(f"**/{lost}", lambda route: route.abort())
        page.goto(address)
        expect(page.locator("#loading")).to_contain_text("Check the connection")
        page.unroute_all()
        page.click("#retry")
        expect(page.locator("#library")).to_be_enabled()


def test_the_javascript_in_an_exports_readme_runs(page, shared_export, tmp_path):
    (code,) = re.findall(r"```js\n(.*?)```", (shared_export / "README.md").read_text(), re.DOTALL)
    (tmp_path / "readme.js").write_text(code)
    (tmp_path / "app.js").write_text("export function start() {}")
    with serving(
        page_files(shared_export, "index.html") | {path.name: path for path in tmp_path.glob("*.js")}, False, 0
    ) as address:
        page.goto(address)
        script = "async pixels => (await import('./readme.js')).decision(Uint8Array.from(pixels))"
        found = page.evaluate(script, read_photo(shared_export / "sample.png", 48).ravel().tolist())
    assert found == json.loads((shared_export / "sample.json").read_text())["decision"]
