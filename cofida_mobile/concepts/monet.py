"""Scores for any concept from MONET (Kim et al. 2024), a CLIP model of skin images."""

import math
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from ..data import Sample
from ..data.cache import each_photo
from ..errors import InputError
from ..imaging.photos import read_centre
from ..inference.sharding import run_network
from ..training.hardware import create_accelerator

HUB_NAME = "chanwkim/monet"
TERMS = "Concept scores from MONET (Kim et al. 2024, CC BY-NC-SA): non-commercial use only."
TEMPLATES = ("This is skin image", "This is dermatology image", "This is image")
LOGIT_SCALE = math.exp(4.5944)
MAX_CONCEPTS = 1000
MILK10K_CONCEPTS = (
    "erythema", "gel, water drop, fluid, dermoscopy liquid", "hair", "pigmented",
    "skin markings, pen ink, purple pen", "ulceration, crust", "vasculature, vessels",
)  # fmt: skip


class MonetScorer:
    terms: tuple[str, ...] = (TERMS,)

    def __init__(self, folder: Path | None, concepts: Sequence[str]) -> None:
        """Each concept is its synonyms, between commas. With no `folder`, the weights come from the hub."""
        synonyms_of = _by_name(concepts)
        self.names = tuple(synonyms_of)
        if not find_spec("transformers"):
            raise InputError('MONET needs transformers: install cofida-mobile with its "monet" extra')
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        source = str(folder.resolve()) if folder else HUB_NAME
        try:
            loaded: Any = transformers.CLIPModel.from_pretrained(source, output_loading_info=True)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        except Exception as error:  # the hub's client raises types of its own, and of its HTTP library
            raise InputError(f"{source}: cannot load a CLIP model from there: {str(error).splitlines()[0]}") from None
        model, loading = loaded
        if loading["missing_keys"] or len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"{source}: lacks part of a CLIP model's weights, or its tokenizer")
        self.model = model.float().to(create_accelerator().device).eval()
        self.neutral = self._embed(TEMPLATES)
        # Similarity is linear, so the mean over a concept's synonyms can be taken here: concepts × templates × d.
        self.prompts = torch.stack(
            [
                torch.stack(
                    [self._embed([f"{start} of {synonym}" for synonym in synonyms]).mean(dim=0) for start in TEMPLATES]
                )
                for synonyms in synonyms_of.values()
            ]
        )

    @torch.no_grad()
    def scores(self, samples: tuple[Sample, ...]) -> NDArray:
        size = self.model.config.vision_config.image_size
        photos = each_photo(lambda sample: read_centre(sample.path, size, sample.box), samples, "Scoring photos")
        mean, std = (self.neutral.new_tensor(values) for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))

        def score(batch: Tensor) -> Tensor:
            pixels = ((batch / 255 - mean) / std).permute(0, 3, 1, 2)
            images = F.normalize(self.model.visual_projection(self.model.vision_model(pixels).pooler_output))
            # A softmax between two similarities is the sigmoid of their difference.
            ahead = torch.einsum("nd,ctd->nct", images, self.prompts - self.neutral)
            return (LOGIT_SCALE * ahead).sigmoid().mean(dim=2)

        return run_network(score, photos, device=mean.device).numpy()

    @torch.no_grad()
    def _embed(self, texts: Sequence[str]) -> Tensor:
        longest = self.model.config.text_config.max_position_embeddings
        tokens = self.tokenizer(list(texts), padding=True, truncation=True, max_length=longest, return_tensors="pt")
        tokens = tokens.to(self.model.device)
        pooled = self.model.text_model(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        return F.normalize(self.model.text_projection(pooled))


def _by_name(concepts: Sequence[str]) -> dict[str, list[str]]:
    """A concept is named by its synonyms, as in MILK10k: "ulceration, crust" is `ulceration_crust`."""
    synonyms_of: dict[str, list[str]] = {}
    for concept in concepts:
        if name := re.sub(r"[\W_]+", "_", concept.casefold()).strip("_"):
            if name in synonyms_of:
                raise InputError(f"the concept {concept.strip()!r} is listed twice")
            synonyms_of[name] = [synonym.strip() for synonym in re.split("[,;\t]", concept) if synonym.strip()]
    if not 0 < len(synonyms_of) <= MAX_CONCEPTS:
        raise InputError(f"the list has {len(synonyms_of)} concepts; give 1 to {MAX_CONCEPTS}, one on each line")
    return synonyms_of
