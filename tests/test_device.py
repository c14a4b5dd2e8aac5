"""The kit, the judge and the server. The device here repeats the reference, or spoils it."""

import copy
import http.client
import io
import json
import shutil
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from conftest import write_lesions
from PIL import Image, ImageCms

from cofida_mobile import api
from cofida_mobile.cli import show_device
from cofida_mobile.errors import CheckFailedError, InputError, ParityFailedError
from cofida_mobile.export.device import display_p3, page, photo_files, server
from cofida_mobile.export.device.browser import kit_files
from cofida_mobile.export.device.kit import read_pixels
from cofida_mobile.export.device.results import MAX_BYTES
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.utils.files import sha256


@pytest.fixture(scope="module")
def folder(built_once, shared_export):
    return built_once("device", lambda out: shutil.copytree(shared_export, out, dirs_exist_ok=True))


@pytest.fixture(scope="module")
def kit(built_once, folder):
    return built_once("device kit", lambda out: api.parity_kit(folder, out))


@pytest.fixture(scope="module")
def honest(folder, kit):
    answers = [image["reference"] for image in manifest(kit)["images"]]
    return {
        "format": 1,
        "kit": manifest(kit)["id"],
        "model": "model.tflite",
        "sha256": sha256(folder / "model.tflite"),
        "device": "Phone",
        "runtime": "LiteRT",
        "runs": [{"compute_unit": "CPU", "latency_ms": 2.5, "from_pixels": answers, "from_files": list(answers)}],
        "pixel_errors": [0.1] * len(answers),
    }


@pytest.fixture
def results(honest):
    return copy.deepcopy(honest)


@pytest.fixture
def saved(tmp_path):
    def save(results):
        (tmp_path / "results.json").write_text(json.dumps(results))
        return tmp_path / "results.json"

    return save


def manifest(kit):
    return json.loads((kit / "kit.json").read_text())


def flipped(answers):
    return [row[::-1] for row in answers]


def test_a_kit_holds_files_their_pixels_and_the_reference(folder, kit):
    described, pixels = manifest(kit), read_pixels(kit)
    images = described["images"]
    assert described["models"] == {name: sha256(folder / name) for name in ("model.mlpackage", "model.tflite")}
    assert len(images) == 210
    assert {image["decision"] for image in images} >= {"retake", "flagged"}
    assert not any(image["real"] for image in images)
    assert any(image["must_flag"] for image in images)
    reference = api.load_model(folder / "reference.safetensors").probabilities(pixels)
    np.testing.assert_allclose([image["reference"] for image in images], reference, atol=1e-5)
    for index in range(1, 22):
        assert np.array_equal(read_photo(kit / images[index]["file"], described["size"]), pixels[index])
    photos = [Image.open(io.BytesIO((kit / image["file"]).read_bytes())) for image in images[:22]]
    assert {photo.getexif().get(274, 1) for photo in photos} == set(range(1, 9))
    assert any(photo.info.get("icc_profile") for photo in photos)
    assert photos[0].size == (4032, 3024)


def test_every_kind_of_file_decodes_to_the_picture_it_was_made_from(tmp_path):
    (picture,) = random_lesions(1, 96, seed=3)
    for kind in {photo_files.kind_for(index) for index in range(2, 22)}:
        (tmp_path / "photo").write_bytes(photo_files.encode(picture, kind, seed=0))
        decoded = read_photo(tmp_path / "photo", 96).astype(int)
        assert np.abs(decoded - picture)[24:].mean() < 1.5, kind
        assert (decoded[:10, :10] == 255).all() == kind.transparent


def test_our_display_p3_is_an_iphones(real_data):
    with Image.open(real_data / "phone_files/iphone_13_pro_max.HEIC") as file:
        apples = ImageCms.getOpenProfile(io.BytesIO(file.info["icc_profile"]))
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
    expected = ImageCms.profileToProfile(colours, ImageCms.createProfile("sRGB"), apples)
    assert np.abs(np.asarray(display_p3.from_srgb(colours), int) - expected).max() <= 1


def test_named_photos_enter_the_kit_and_nothing_else(command, exported, tmp_path):
    table = write_lesions(tmp_path / "patients", 6, seed=9)
    done = command("parity", exported, "--kit", tmp_path / "kit", "--data", table)
    assert done.status == 0
    assert "holds 12 of your photos" in done.err
    real = [tmp_path / "kit" / image["file"] for image in manifest(tmp_path / "kit")["images"] if image["real"]]
    assert {read_photo(p, 64).tobytes() for p in real} == {
        read_photo(p, 64).tobytes() for p in table.parent.glob("*.png")
    }
    assert "patient" not in (tmp_path / "kit/kit.json").read_text()
    assert {path.suffix for path in (exported / "devices").iterdir()} == {".json"}


def test_a_kit_never_replaces_the_users_files(folder, kit, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not a parity kit"):
        api.parity_kit(folder, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        api.parity_kit(folder, kit)
    shutil.copy(kit / "kit.json", tmp_path)
    with pytest.raises(InputError, match=r"notes\.txt: not part of the kit"):
        api.parity_kit(folder, tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_right_results_pass_and_are_recorded(command, folder, results, saved):
    results |= {"device": "Phone\x1b[2J", "not_tried": {"GPU": "none here"}, "added_later": 1}
    done = command("parity", folder, "--results", saved(results))
    assert done.status == 0
    for said in ("from pixels", "from files", "2.50 ms", "Not tried: GPU: none here", "Verdict: PASS"):
        assert said in done.out
    assert "\x1b" not in done.out
    (record,) = (folder / "devices").glob("verdict-*-phone-2j.json")
    assert json.loads(record.read_text())["photos"] == {"real": 0, "generated": 210}


def test_core_ml_results_are_judged_against_the_packages_hash(folder, results, saved):
    results |= {"model": "model.mlpackage", "sha256": sha256(folder / "model.mlpackage")}
    assert api.parity_results(folder, saved(results)).file == "model.mlpackage"


@pytest.mark.parametrize(
    ("wrong_stages", "pixel_error", "at_fault"),
    [
        (["from_files"], 0.1, ["preparation"]),
        ([], 3, ["preparation"]),
        ([], None, ["preparation"]),
        (["from_pixels", "from_files"], 0.1, ["model"]),
        (["from_pixels", "from_files"], 30, ["model", "preparation"]),
    ],
)
def test_the_fault_is_put_in_its_place(folder, results, saved, wrong_stages, pixel_error, at_fault):
    (cpu,) = results["runs"]
    results["runs"].append(cpu | {"compute_unit": "GPU"} | {stage: flipped(cpu[stage]) for stage in wrong_stages})
    results["pixel_errors"][7] = pixel_error
    with pytest.raises(ParityFailedError) as failed:
        api.parity_results(folder, saved(results))
    verdict = failed.value.parity
    assert (verdict.verdict, verdict.at_fault, verdict.units[0].from_pixels.verdict) == ("fail", at_fault, "pass")
    assert (folder / "model.tflite").is_file()


def test_a_devices_decisions_are_judged(folder, kit, results, saved):
    (run,) = results["runs"]
    run["decisions"] = [image["decision"] or "flagged" for image in manifest(kit)["images"]]
    assert api.parity_results(folder, saved(results)).verdict == "pass"
    run["decisions"] = [decision.replace("retake", "not_flagged") for decision in run["decisions"]]
    with pytest.raises(ParityFailedError, match="clear decisions changed"):
        api.parity_results(folder, saved(results))


@pytest.mark.parametrize("answer", [[float("nan"), 0.5], [0.5, None], None, [], [0.5], [1e308, 1e308]])
def test_one_answer_that_is_no_number_fails(command, folder, results, saved, answer):
    results["runs"][0]["from_pixels"][5] = answer
    done = command("parity", folder, "--results", saved(results))
    assert done.status == 1
    assert "predictions that are not numbers is 1" in done.err
    assert "Verdict: FAIL" in done.out


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda results: results.update(sha256="0" * 64), "for another model"),
        (lambda results: results.update(model="model.mlpackage"), "for another model"),
        (lambda results: results.update(kit="0" * 16), "was not written from"),
        (lambda results: results.update(kit="../parity"), "was not written from"),
        (lambda results: results.update(runs=[], not_tried={"CPU": "no memory"}), "CPU: no memory"),
        (lambda results: results["runs"][0]["from_pixels"].pop(), "209 entries for 210"),
        (lambda results: results["runs"][0].pop("from_files"), "from_files has 0 entries"),
        (lambda results: results.pop("pixel_errors"), "pixel_errors has 0 entries"),
    ],
)
def test_foreign_or_incomplete_results_fail(folder, results, saved, damage, said):
    damage(results)
    with pytest.raises(CheckFailedError, match=said):
        api.parity_results(folder, saved(results))


def test_a_model_with_another_threshold_inside_fails(folder, results, saved, tmp_path):
    model = shutil.copytree(folder, tmp_path / "edited") / "model.tflite"
    model.write_bytes(model.read_bytes().replace(b'"threshold":0.', b'"threshold":1.'))
    with pytest.raises(CheckFailedError, match="its metadata is not"):
        api.parity_results(model.parent, saved(results | {"sha256": sha256(model)}))


@pytest.mark.parametrize(
    ("content", "said"),
    [("{", "damaged"), ('{"format": 1}', "kit: Field required"), ('{"format": 3}', "newer"), (None, "8 MB")],
)
def test_a_file_that_holds_no_results_is_bad_input(command, folder, tmp_path, content, said):
    (tmp_path / "r.json").write_text(content or " " * (MAX_BYTES + 1))
    done = command("parity", folder, "--results", tmp_path / "r.json")
    assert done.status == 2
    assert "r.json" in done.err
    assert said in done.err


@pytest.mark.parametrize(
    "options", [("--serve", "--kit", "k"), ("--lan",), ("--overwrite",), ("--results", "r", "--data", "d")]
)
def test_options_that_would_be_ignored_are_refused(command, folder, options):
    done = command("parity", folder, *options)
    assert done.status == 2
    assert options[0] in done.err


def test_missing_node_is_named(command, folder, monkeypatch, tmp_path):
    monkeypatch.setenv("COFIDA_CACHE", str(tmp_path))
    monkeypatch.setattr(page.shutil, "which", lambda name: None)
    done = command("parity", folder, "--serve")
    assert done.status == 2
    assert "Node.js is missing" in done.err


def ask(port, method, path, **options):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request(method, path, **options)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_the_server_gives_only_its_list_and_only_for_the_token(kit):
    received = []
    with server.serving(kit_files(kit), False, 0, lambda content: received.append(content) or {}) as address:
        url = urlsplit(address)
        assert url.hostname == "127.0.0.1"
        assert ask(url.port, "GET", f"{url.path}kit/kit.json") == (200, (kit / "kit.json").read_bytes())
        for path in ("/", "/kit/kit.json", "/wrong/kit/kit.json", f"{url.path}kit/", f"{url.path}kit/../exported"):
            assert ask(url.port, "GET", path)[0] == 404
        assert ask(url.port, "POST", "/wrong/results")[0] == 404
        assert ask(url.port, "POST", f"{url.path}results", headers={"Content-Length": MAX_BYTES + 1})[0] == 413
        assert ask(url.port, "POST", f"{url.path}results", body=b"ours")[0] == 200
        with pytest.raises(InputError, match="cannot listen"), server.serving({}, False, url.port):
            pass
    assert received == [b"ours"]


def test_on_the_local_network_the_address_comes_with_a_qr_code(monkeypatch, capsys):
    monkeypatch.setattr(server, "lan_addresses", lambda: ["192.168.1.20"])
    with server.serving({}, True, 0) as address:
        show_device.invitation(address, lan=True, then="Serving")
    assert urlsplit(address).hostname == "192.168.1.20"
    lines = [line for line in capsys.readouterr().err.splitlines() if "█" in line or "▀" in line]
    light = np.array([[sign in half for sign in line] for line in lines for half in ("█▀", "█▄")])
    assert cv2.QRCodeDetector().detectAndDecode(np.kron(light, np.full((8, 8), 255, np.uint8)))[0] == address
