"""Through the real converters and LiteRT. Core ML is simulated unless these run on macOS."""

import json
import shutil
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from itertools import cycle

import coremltools as ct
import numpy as np
import pt2_backend
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from conftest import TINY_RECIPE, write_lesions
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import sync_playwright
from test_equations import described

from cofida_mobile import api
from cofida_mobile.checkpoint import save_checkpoint
from cofida_mobile.description import DECISIONS, NOT_FOR_DIAGNOSIS, Outputs, Threshold
from cofida_mobile.errors import InputError, ParityFailedError
from cofida_mobile.export import exporter
from cofida_mobile.export.backend import BACKENDS, Backend, tensor_name
from cofida_mobile.export.handouts import HANDOUTS
from cofida_mobile.export.parity import gate
from cofida_mobile.export.parity.results import Alternative, Entry
from cofida_mobile.export.phone_model import PhoneModel, decision_of
from cofida_mobile.export.tflite.run import read_info
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.quantization.graph import LayerGraph
from cofida_mobile.utils.files import sha256

FILES = {"tflite": "model.tflite", "coreml": "model.mlpackage"}
SPEC = "model.mlpackage/Data/com.apple.CoreML/model.mlmodel"


def entries(folder):
    return json.loads((folder / "parity.json").read_text())["entries"]


def hashes(folder):
    return {path.name: sha256(path) for path in folder.iterdir() if path.name not in ("failed", "private")}


def variant(run, path, change):
    student = api.load_model(run).student
    return save_checkpoint(change(student), path).path


def favouring_other(amount):
    def change(student):
        student.classifier[3].bias.data[0] += amount
        return student

    return change


def only(target, folder):
    other = folder / FILES["coreml" if target == "tflite" else "tflite"]
    shutil.rmtree(other) if other.is_dir() else other.unlink()


def edit_spec(folder, change):
    spec = ct.proto.Model_pb2.Model.FromString((folder / SPEC).read_bytes())
    change(spec, next(iter(spec.mlProgram.functions["main"].block_specializations.values())).operations)
    (folder / SPEC).write_bytes(spec.SerializeToString())


def test_an_export_holds_what_the_design_promises(shared_export, run):
    assert hashes(shared_export).keys() == {
        *FILES.values(),
        "reference.safetensors",
        "parity.json",
        "report.html",
        *HANDOUTS,
    }
    assert sha256(shared_export / "reference.safetensors") == sha256(run / "student.safetensors")
    for entry in entries(shared_export):
        assert entry["verdict"] == "pass"
        assert entry["photos"] == {"real": 0, "generated": 200, "left_out": 0}
        assert entry["sha256"] == sha256(shared_export / entry["file"])
        assert entry["simulated"] == (entry["runtime"] == "Core ML")
        assert (entry["raised"], entry["precision"]) == (None, "int8")
        assert entry["audit"]["int8_share"] > 0.95
        assert entry["audit"]["accelerated_share"] > 0.95
        assert len(entry["layer_errors"]) > 10
        assert entry["audit"]["not_for_gpu"] == []
    assert ("tf.lite" in {entry["runtime"] for entry in entries(shared_export)}) == bool(find_spec("tensorflow"))


@pytest.mark.parametrize(
    ("error", "size", "time", "advice"),
    [(0.5, 2, 1, "the better file"), (0.5, 2, 2, "is more exact"), (2, 0.5, 1, "is smaller"), (2, 2, 1, None)],
)
def test_a_float_file_that_beats_a_mixed_one_is_named(shared_export, error, size, time, advice):
    entry = Entry.model_validate(next(entry for entry in entries(shared_export) if entry["runtime"] == "LiteRT"))
    other = Alternative(
        precision="fp16",
        mean_error=error * entry.agreement.mean_error,
        size_bytes=int(size * entry.size_bytes),
        latency_ms=time * entry.latency_ms,
    )
    named = [remark for remark in entry.changed(alternative=other).remarks() if "--precision fp16" in remark]
    assert [advice in remark for remark in named] == ([True] if advice else [])


def test_the_files_take_pixels_and_give_float_probabilities(shared_export):
    interpreter = Interpreter(str(shared_export / "model.tflite"))
    (image,), (output, *others) = interpreter.get_input_details(), interpreter.get_output_details()
    assert (image["dtype"], image["shape"].tolist(), output["dtype"]) == (np.uint8, [1, 48, 48, 3], np.float32)
    assert [(o["name"], o["shape"].tolist()) for o in (output, *others)] == [
        ("probabilities", [1, 2]),
        ("retake", [1, 6]),
        ("decision", [1, 3]),
    ]
    assert entries(shared_export)[-1]["audit"]["operations"]["SOFTMAX float32"] == 2
    description = ct.proto.Model_pb2.Model.FromString((shared_export / SPEC).read_bytes()).description
    assert [output.name for output in description.output] == ["probabilities", "retake", "decision", "decision_probs"]
    assert (description.predictedFeatureName, description.predictedProbabilitiesName) == ("decision", "decision_probs")
    assert all(
        [description.metadata.author, description.metadata.license, *(o.shortDescription for o in description.output)]
    )
    assert description.input[0].type.imageType.width == 48
    assert json.loads(description.metadata.userDefined["cofida_mobile"])["classes"] == ["other", "melanoma"]


@pytest.mark.parametrize("precision", ["w8", "fp16"])
def test_the_other_precisions(run, shared_export, tmp_path, precision):
    parity = api.export("all", model=run, precision=precision, out=tmp_path)
    assert parity.passed
    assert {entry.audit.int8_share for entry in parity.entries} == {0}
    weights = 4 * sum(weight.numel() for weight in api.load_model(run).student.parameters())
    low, high = {"w8": (0.25, 0.55), "fp16": (0.5, 0.75)}[precision]
    assert all(low < entry.size_bytes / weights < high for entry in parity.entries)


def test_parity_on_real_photos_leaves_out_those_that_set_ranges(exported, table, command):
    only("tflite", exported)
    result = command("parity", exported, "--data", table)
    assert result.status == 0
    assert entries(exported)[0]["photos"] == {"real": 96, "generated": 104, "left_out": 204}
    assert "96 real, 104 generated" in result.out
    assert not [path for path in exported.rglob("*.*") if b"patient0" in path.read_bytes()]


def test_a_second_target_is_added_and_another_model_is_refused(exported, run, tmp_path, command):
    only("tflite", exported)
    assert command("export", "--target", "coreml", "--model", run, "--out", exported).status == 0
    assert {entry["target"] for entry in entries(exported)} == {"coreml", "tflite"}
    other = variant(run, tmp_path / "other.safetensors", favouring_other(0.1))
    before = hashes(exported)
    assert command("export", "--target", "coreml", "--model", other, "--out", exported).status == 2
    assert hashes(exported) == before
    assert command("export", "--target", "coreml", "--model", other, "--out", exported, "--overwrite").status == 0
    assert not (exported / "model.tflite").exists()


def test_a_model_file_that_was_edited_is_not_replaced_unasked(exported, run, command):
    (exported / "model.tflite").write_bytes(edited := (exported / "model.tflite").read_bytes() + b"labels")
    result = command("export", "--target", "tflite", "--model", run, "--out", exported)
    assert (result.status, "--overwrite" in result.err, (exported / "model.tflite").read_bytes()) == (2, True, edited)


def test_a_ctrl_c_that_the_converter_swallows_still_stops_the_export(exported, run, monkeypatch, command):
    def swallowing(model, image):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return good(model, image)

    good, before, handler = (
        PhoneModel.forward,
        hashes(exported),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    monkeypatch.setattr(PhoneModel, "forward", swallowing)
    result = command("export", "--target", "coreml", "--precision", "fp32", "--model", run, "--out", exported)
    signal.signal(signal.SIGINT, handler)
    assert (result.status, hashes(exported)) == (130, before)


def damage_tflite(folder, layer):
    model = flatbuffer_utils.read_model_with_mutable_tensors(str(folder / "model.tflite"))
    graph = model.subgraphs[0]
    (operator,) = (
        op for op in graph.operators if graph.tensors[op.outputs[0]].name.decode() == tensor_name(layer.name)
    )
    weights = model.buffers[graph.tensors[operator.inputs[1]].buffer]
    weights.data = np.array(weights.data)[::-1].copy()
    flatbuffer_utils.write_model(model, str(folder / "model.tflite"))


def damage_coreml(folder, layer):
    weight = layer.folded()[0].detach()
    stored = (127 * weight / weight.abs().amax((1, 2, 3), keepdim=True)).round().numpy().astype(np.int8).tobytes()
    blob = folder / "model.mlpackage/Data/com.apple.CoreML/weights/weight.bin"
    assert stored in blob.read_bytes()
    blob.write_bytes(blob.read_bytes().replace(stored, stored[::-1]))


@pytest.mark.parametrize(("target", "damage"), [("tflite", damage_tflite), ("coreml", damage_coreml)])
def test_damaged_weights_fail_at_their_layer(exported, run, command, target, damage):
    only(target, exported)
    layer = LayerGraph(api.load_model(run).student).weighted[2]
    damage(exported, layer)
    result = command("parity", exported)
    assert result.status == 1
    assert f"First layer that diverges: {layer.name}." in result.err
    assert not (exported / FILES[target]).exists()
    assert len(list((exported / "failed").glob("*.rejected"))) == 1
    assert {entry["verdict"] for entry in entries(exported)} == {"fail"}


def constant(outputs, name):
    return outputs | {name: outputs[name] * 1e-6 + 0.5}


def by_top_class(outputs):
    return outputs | {"decision": torch.cat([outputs["probabilities"], 0 * outputs["probabilities"][:, :1]], dim=1)}


FAULTS = {
    "swapped channels": (lambda good, model, image: good(model, image.flip(1 if image.shape[1] == 3 else 3)), "input"),
    "wrong normalisation": (lambda good, model, image: good(model, image.float() * 0.5), "input"),
    "constant output": (lambda good, model, image: constant(good(model, image), "probabilities"), "head"),
    "no retakes": (lambda good, model, image: constant(good(model, image), "retake"), "head"),
    "top class for a decision": (lambda good, model, image: by_top_class(good(model, image)), None),
}


@pytest.mark.parametrize(("name", "target"), list(zip(FAULTS, cycle(FILES))))
def test_a_faulty_conversion_fails_and_changes_nothing(exported, run, monkeypatch, command, name, target):
    fault, layer = FAULTS[name]
    good, before = PhoneModel.forward, hashes(exported)
    monkeypatch.setattr(PhoneModel, "forward", lambda model, image: fault(good, model, image))
    result = command("export", "--target", target, "--model", run, "--out", exported, "--precision", "fp16")
    assert result.status == 1
    assert (f"First layer that diverges: {layer}." if layer else "against its own score") in result.err
    assert "FAIL" in result.out
    assert hashes(exported) == before
    assert sorted(path.name for path in (exported / "failed").iterdir()) == ["parity.json", "report.html"]


def test_a_package_that_asks_for_bgr_or_states_another_threshold_fails(exported):
    def change(spec, _):
        spec.description.input[0].type.imageType.colorSpace = ct.proto.FeatureTypes_pb2.ImageFeatureType.BGR
        stored = spec.description.metadata.userDefined
        stored["cofida_mobile"] = json.dumps(json.loads(stored["cofida_mobile"]) | {"threshold": 0.99})

    only("coreml", exported)
    edit_spec(exported, change)
    with pytest.raises(ParityFailedError, match=r"mean error.*has threshold = 0.99, but the ref.*diverges: input"):
        api.parity(exported)


def test_an_operation_that_the_simulation_does_not_know_is_an_error(exported, command):
    only("coreml", exported)
    edit_spec(
        exported, lambda _, operations: setattr(next(op for op in operations if op.type == "relu"), "type", "softsign")
    )
    result = command("parity", exported)
    assert (result.status, "'softsign'" in result.err) == (2, True)


def test_sensitive_layers_are_raised_until_the_gate_passes(run, tmp_path):
    layer = LayerGraph(api.load_model(run).student).weighted[1].name

    def spoil_a_range(student):
        ranges = student.description.ranges
        return student.changed(ranges=ranges | {layer: [60 * x for x in ranges[layer]]})

    model = variant(run, tmp_path / "spoilt.safetensors", spoil_a_range)
    table = write_lesions(tmp_path / "new", 40, seed=3)
    entry = api.export("tflite", model=model, data=table, out=tmp_path / "out").entries[0]
    assert layer in entry.raised.layers
    assert entry.raised.mean_error_without > 2 * entry.agreement.mean_error
    assert 0 < entry.audit.int8_share < 0.95
    assert (entry.precision == "mixed") == (entry.audit.int8_share < 0.8) == bool(entry.alternative)
    assert read_info(tmp_path / "out" / entry.file).precision == entry.precision
    # The photos that chose the layers are judged neither now nor later.
    assert (entry.photos.real, entry.photos.left_out) == (60, 20)
    assert api.parity(tmp_path / "out", data=table).entries[0].photos == entry.photos


def test_a_model_that_never_flags_gets_no_verdict(run, tmp_path, command):
    model = variant(run, tmp_path / "blind.safetensors", favouring_other(30))
    result = command("export", "--target", "coreml", "--model", model, "--out", tmp_path / "out")
    assert (result.status, "no verdict" in result.err) == (1, True)
    assert not (tmp_path / "out/model.mlpackage").exists()


def test_the_report_stands_alone_in_a_browser(shared_export):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((shared_export / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.locator("h1").inner_text() == "Parity with PyTorch passed on generated images"
        assert page.get_by_text("--data PHOTOS").bounding_box()["y"] < 600
        assert "Core ML (simulated)" in page.inner_text("body")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 5
        assert all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_backbone_with_silu_and_squeeze_and_excite(run, table, tmp_path):
    (recipe := tmp_path / "silu.toml").write_text(
        TINY_RECIPE.replace("test_resnet", "test_efficientnet").replace("= 10", "= 5")
    )
    api.distill(run, table, tmp_path / "run", recipe=recipe)
    parity = api.export("tflite", model=tmp_path / "run", out=tmp_path / "out")
    assert parity.passed
    assert api.load_model(tmp_path / "run").description.gates
    assert {"LOGISTIC int8", "MUL int8"} <= parity.entries[-1].audit.operations.keys()


def test_a_back_end_is_one_file(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cofida_mobile.export.pt2", pt2_backend)
    BACKENDS.append(Backend("pt2", "model.pt2"))
    try:
        (entry,) = exporter.export(api.load_model(run), "pt2", "fp32", None, tmp_path, overwrite=False).entries
    finally:
        BACKENDS.pop()
    assert (entry.verdict, entry.runtime, (tmp_path / "model.pt2").exists()) == ("pass", "PyTorch", True)


def test_generated_images_cannot_overrule_a_failure_on_photos(exported, run, table, monkeypatch, command):
    monkeypatch.setattr(gate, "MAX_MEAN_ERROR", 0)
    assert command("parity", exported, "--data", table).status == 1
    monkeypatch.undo()
    with pytest.raises(InputError, match="failed on real photos"):
        api.export("tflite", model=run, out=exported)
    assert not (exported / "model.tflite").exists()


def test_training_on_ones_own_table_inherits_no_terms(shared_export):
    for name in ("model.tflite", "model.mlpackage"):
        assert api.load_model(shared_export / name).description.terms == (NOT_FOR_DIAGNOSIS,)


def test_a_changed_threshold_is_named_and_no_layer_is_blamed(exported, command):
    only("tflite", exported)
    model = exported / "model.tflite"
    model.write_bytes(model.read_bytes().replace(b'"threshold":0.', b'"threshold":1.'))
    assert "not the file that passed" in command("app", exported).err
    said = command("parity", exported).err
    assert ("has threshold = 1." in said, "reference has 0." in said, "layer" in said) == (True, True, False)


def test_exporting_twice_gives_the_same_readable_bytes(shared_export, run, tmp_path):
    api.export("coreml", model=run, out=tmp_path)
    files = [path for path in (tmp_path / "model.mlpackage").rglob("*") if path.is_file()]
    assert sha256(tmp_path / "model.mlpackage") == sha256(shared_export / "model.mlpackage")
    assert sorted(path.name for path in files) == ["Manifest.json", "model.mlmodel", "weight.bin"]
    assert {path.stat().st_mode for path in files} == {(tmp_path / "parity.json").stat().st_mode}
    assert ct.utils.load_spec(str(tmp_path / "model.mlpackage")).description.predictedFeatureName == "decision"


def test_the_sample_gives_its_expected_output_and_a_users_readme_stays(exported, run, command):
    expected = json.loads((exported / "sample.json").read_text())
    (photo,) = api.predict(exported / "sample.png", model=exported / "model.tflite").photos
    assert (photo.decision, photo.score) == (expected["decision"], pytest.approx(expected["score"], abs=0.03))
    assert all(f"```{name}" in (exported / "README.md").read_text() for name in ("swift", "kotlin", "js"))
    assert "Core ML (simulated)" in (exported / "MODEL_CARD.md").read_text()
    (exported / "README.md").write_text("mine")
    assert command("export", "--target", "coreml", "--model", run, "--out", exported).status == 2
    assert (exported / "README.md").read_text() == "mine"


def test_mediapipe_gives_predicts_decisions(shared_export, table, tmp_path):
    mediapipe = pytest.importorskip("mediapipe")
    paths = sorted(table.parent.glob("*.png"))[:40]
    Image.new("RGB", (64, 64), (4, 3, 3)).save(dark := tmp_path / "dark.png")
    wanted = api.predict([*paths, dark], model=shared_export / "model.tflite").photos
    assert {photo.decision for photo in wanted} == set(DECISIONS)
    with mediapipe.tasks.vision.ImageClassifier.create_from_model_path(str(shared_export / "model.tflite")) as model:
        for photo in wanted:
            heads = model.classify(
                mediapipe.Image(mediapipe.ImageFormat.SRGB, read_photo(photo.path, 48))
            ).classifications
            top = {head.head_name: head.categories[0].category_name for head in heads}
            assert (top["decision"], top["retake"]) == (photo.decision, photo.retake or "usable")


@given(st.floats(0.001, 0.999), st.integers(0, 2**32))
def test_the_decision_in_the_graph_is_the_rule(threshold, seed):
    description = described("test_resnet", 8, "student")
    description = description.changed(
        threshold=Threshold(value=threshold), architecture=description.architecture.changed(retake=True)
    )
    random = np.random.default_rng(seed)
    grounds = Outputs(random.dirichlet([1, 1], 50), random.dirichlet([4, 1, 1, 1, 1, 1], 50))
    for precision in (torch.float32, torch.float16):
        outputs = Outputs(*(torch.tensor(part).to(precision) for part in grounds))
        decided = decision_of(description, outputs).argmax(dim=1).numpy()
        assert not gate.misdecided(description, Outputs(*(part.numpy() for part in outputs)), decided).any()


def test_a_tensorflow_that_cannot_be_imported_stops_nothing(exported, tmp_path, monkeypatch, command):
    (tmp_path / "tensorflow.py").write_text("raise AttributeError('made for another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    result = command("parity", exported)
    assert (result.status, "made for another NumPy" in result.err, "tf.lite" in result.out) == (0, True, False)
