"""A model's card, made from nothing but what the model stores."""

from pathlib import Path

from ..description import Description
from ..evaluation.metrics import TITLES
from .pages import render_markdown

CARD = "MODEL_CARD.md"


def model_card(description: Description, identity: str, parity: object = None) -> str:
    """`parity` holds an export's verdicts."""
    template = Path(__file__).with_name("model_card.md.jinja")
    return render_markdown(template, model=description, identity=identity, parity=parity, titles=TITLES)
