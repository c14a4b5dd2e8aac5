from cofida_mobile import api
from cofida_mobile.inference.locate import STARTER


def test_the_first_command_needs_no_data_and_stays_in_int8(tmp_path):
    parity = api.export("all", out=tmp_path)
    assert parity.passed
    assert any("non-commercial" in term for term in parity.terms)
    for entry in parity.entries:
        assert (entry.precision, entry.raised) == ("int8", None)
        assert entry.agreement.mean_error <= 0.01
        assert entry.size_bytes <= 6e6
        assert entry.fp16_headroom > 10


def test_the_model_card_is_this_models():
    assert api.load_model().identity in STARTER.with_name("MODEL_CARD.md").read_text(encoding="utf-8")
    assert STARTER.stat().st_size <= 10e6


def test_it_knows_which_real_lesions_it_has_met(real_data):
    evaluation = api.evaluate(real_data / "milk10k")
    assert (evaluation.left_out, evaluation.domains["clinical"].n) == (7634, 675)
    assert evaluation.domains["clinical"].auroc >= 0.87
