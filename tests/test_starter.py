import re

import numpy as np
from conftest import write_table
from PIL import Image

from cofida_mobile import api
from cofida_mobile.data import read_data
from cofida_mobile.export.coreml.operations import OPERATIONS
from cofida_mobile.inference.locate import STARTER
from cofida_mobile.reporting.model_card import model_card


def test_the_first_command_needs_no_data_and_stays_in_int8(tmp_path, monkeypatch):
    parity = api.export("all", out=tmp_path)
    assert parity.passed
    assert any("non-commercial" in term for term in parity.terms)
    for entry in parity.entries:
        assert (entry.precision, entry.raised) == ("int8", None)
        assert np.mean([abs(point.reference - point.exported) for point in entry.points]) <= 0.01
        assert entry.size_bytes <= 6e6
        assert entry.fp16_headroom > 10

    def in_fp32(input, scale, output_dtype, zero_point=0):
        return ((input / scale).round() + zero_point).clamp(*{"int8": (-128, 127), "uint8": (0, 255)}[output_dtype])

    # A chip may divide more exactly than coremltools does.
    monkeypatch.setitem(OPERATIONS, "quantize", in_fp32)
    (tmp_path / "model.tflite").unlink()
    assert api.parity(tmp_path).passed


def test_the_model_card_is_made_from_the_model():
    starter = api.load_model()
    assert STARTER.with_name("MODEL_CARD.md").read_text(encoding="utf-8") == model_card(
        starter.description, starter.identity
    )
    assert STARTER.stat().st_size <= 10e6


def test_it_knows_which_real_lesions_it_has_met(real_data):
    evaluation = api.evaluate(real_data / "milk10k")
    assert (evaluation.left_out, evaluation.domains["clinical"].n) == (7634, 675)
    flagged = {name: share.value for name, share in evaluation.diagnoses["clinical"].items()}
    assert min(flagged[name] for name in ("melanoma", "bcc", "scc")) >= 0.9 > 0.7 >= flagged["nevus"]
    assert evaluation.domains["clinical"].retakes <= 0.03


def test_the_same_weights_can_flag_melanoma_alone(real_data, tmp_path):
    clinical = [
        {"path": s.path, "label": s.label} for s in read_data(real_data / "milk10k").samples if s.domain == "clinical"
    ]
    table = write_table(tmp_path / "clinical.csv", clinical)
    model, _ = api.threshold(table, 0.9, tmp_path / "melanoma.safetensors", positive=["melanoma"])
    assert (model.description.task.name, model.description.threshold.verified) == ("melanoma", True)
    assert api.evaluate(table, model=model.path).domains["all"].auroc >= 0.87


def test_it_flags_cancers_on_real_phones(real_data):
    evaluation = api.evaluate(real_data / "pad_ufes_20")
    assert evaluation.domains["clinical"].n == 696
    assert evaluation.domains["clinical"].recall >= 0.9


def test_everyday_photos_get_a_retake(real_data):
    assert np.mean([photo.decision == "retake" for photo in api.predict(real_data / "not_lesions").photos]) >= 0.9


def test_it_asks_again_for_a_blank_frame_and_refuses_a_class_that_it_lacks(table, tmp_path, command):
    Image.new("RGB", (400, 300), (4, 3, 3)).save(tmp_path / "pocket.jpg")
    assert re.search(r"^retake +- +\(too dark\)", command("predict", tmp_path, "--model", "starter").out, re.MULTILINE)
    assert "cannot tell wart" in command("threshold", table, "--positive", "wart", "--out", tmp_path / "m").err
