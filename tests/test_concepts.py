import json
import math
import string

import numpy as np
import pytest
import torch
from conftest import QUICK_RECIPE, read_rows, write_lesions, write_table
from PIL import Image
from torchvision import transforms

from cofida_mobile import api
from cofida_mobile.checkpoint import read_tensors
from cofida_mobile.concepts.starter import HEAD, StarterScorer
from cofida_mobile.data import read_data


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A CLIP model with random weights, whose tokens are letters."""
    import transformers

    folder = tmp_path_factory.mktemp("clip")
    tokens = [
        *string.ascii_lowercase,
        *(f"{c}</w>" for c in string.ascii_lowercase),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    transformers.CLIPTokenizer({token: n for n, token in enumerate(tokens)}, []).save_pretrained(folder)
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = small | {"vocab_size": len(tokens), "bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(text_config=text, vision_config=small | {"image_size": 32, "patch_size": 8})
    transformers.CLIPModel(config).save_pretrained(folder)
    return folder


def test_monet_scores_follow_the_published_formula(clip, table, tmp_path, command):
    import transformers

    (photos := tmp_path / "photos").mkdir()
    photo = Image.open(table.parent / "patient0x0_clinical.png").resize((96, 64))
    photo.save(photos / "wide.png")
    (listed := tmp_path / "list.txt").write_text("\ufeffUlcer, crust\r\n\r\nhair\r\n")
    assert command("concepts", photos, "--scorer", clip, "--concepts", listed, "--out", tmp_path / "s.csv").status == 0

    model, tokenizer = transformers.CLIPModel.from_pretrained(clip), transformers.AutoTokenizer.from_pretrained(clip)
    steps = [
        transforms.Resize(32, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(32),
        transforms.ToTensor(),
    ]
    pixels = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(transforms.Compose(steps)(photo))

    def similarity(text):
        found = model(**tokenizer([text], return_tensors="pt"), pixel_values=pixels[None])
        return (found.image_embeds @ found.text_embeds.T).item()

    def expected(*terms):
        chances = []
        for start in ("This is skin image", "This is dermatology image", "This is image"):
            pair = [np.mean([similarity(f"{start} of {term}") for term in terms]), similarity(start)]
            chances.append((math.exp(4.5944) * torch.tensor(pair)).softmax(0)[0].item())
        return np.mean(chances)

    data = read_data(tmp_path / "s.csv")
    assert data.concepts == ("hair", "ulcer_crust")
    assert data.samples[0].concepts == pytest.approx((expected("hair"), expected("Ulcer", "crust")), abs=2e-3)
    assert 0.01 < min(data.samples[0].concepts) < max(data.samples[0].concepts) < 0.99
    assert "MONET" in data.terms[0]


def test_a_folder_that_is_no_clip_model_gets_a_message(table, tmp_path, command):
    result = command("concepts", table, "--scorer", tmp_path, "--out", tmp_path / "s.csv")
    assert (result.status, f"{tmp_path}: " in result.err) == (2, True)


def test_the_starters_scores_train_a_teacher_that_inherits_their_terms(tmp_path, command):
    table, out = write_lesions(tmp_path / "data", 24), tmp_path / "elsewhere/scored.csv"
    box = {"box_left": 2, "box_top": 4, "box_right": 60, "box_bottom": 62.5, "skin_tone": "=1+1"}
    write_table(table, [row | box for row in read_rows(table)])
    assert command("concepts", table, "--out", out).status == 0
    assert "--overwrite" in command("concepts", table, "--out", out).err
    before, after = read_data(table), read_data(out)
    assert [(s.digest, s.label, s.group, s.domain, s.box) for s in after.samples] == [
        (s.digest, s.label, s.group, s.domain, s.box) for s in before.samples
    ]
    assert after.with_concepts(before.concepts).samples[0].concepts == before.samples[0].concepts
    assert read_rows(out)[0]["skin_tone"] == "'=1+1"
    (recipe := tmp_path / "quick.toml").write_text(QUICK_RECIPE)
    api.train(out, tmp_path / "run", recipe=recipe)
    assert len(api.load_model(tmp_path / "run/teacher.safetensors").description.architecture.concepts) == 7 + 2
    assert any("non-commercial" in term for term in api.load_model(tmp_path / "run").description.terms)


def test_the_head_belongs_to_this_starter():
    assert json.loads(read_tensors(HEAD)[1])["student"] == api.load_model().identity


def test_the_head_follows_monet_on_held_out_photos(real_data):
    data = read_data(real_data / "milk10k")
    samples = tuple(sample for sample in data.samples if sample.split == "test")[:160]
    scorer = StarterScorer()
    assert scorer.names == data.concepts
    columns = zip(scorer.scores(samples).T, np.array([sample.concepts for sample in samples]).T, strict=True)
    assert np.mean([np.corrcoef(found, wanted)[0, 1] for found, wanted in columns]) > 0.8
