"""What an export folder holds for the engineer who gets it: a README, a model card, and a sample with its answer."""

import io
import json
from pathlib import Path

from PIL import Image, PngImagePlugin

from cofida_mobile.checkpoint import Checkpoint
from cofida_mobile.description import DECISIONS, RETAKE
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.reporting.model_card import CARD, model_card
from cofida_mobile.reporting.pages import MARK, render_markdown

from .info import OUTPUT_MEANINGS, output_labels
from .parity.gate import DECISION_CHECK
from .parity.results import Parity

HANDOUTS = ("README.md", CARD, "sample.png", "sample.json")
_CANDIDATES = 16


def is_handout(path: Path) -> bool:
    """Each bears our mark near its start."""
    with path.open("rb") as file:
        return MARK.encode() in file.read(200)


def handouts(checkpoint: Checkpoint, parity: Parity) -> dict[str, str | bytes]:
    description = checkpoint.description
    images = random_lesions(_CANDIDATES, description.preprocessing.size)
    outputs = checkpoint.outputs(images)
    scores, decisions = description.task.scores(outputs.probabilities), description.decisions(outputs)
    # The clearest one, so that rounding cannot change its decision.
    clarity = abs(scores - description.threshold.value) * (outputs.retake[:, 0] if outputs.retake.size else 1)
    index = int((clarity * (decisions != RETAKE)).argmax())
    expected = {
        "written": MARK,
        "decision": DECISIONS[decisions[index]],
        "score": round(float(scores[index]), 4),
        "probabilities": dict(
            zip(description.task.classes, outputs.probabilities[index].astype(float).round(4), strict=True)
        ),
    }
    note = PngImagePlugin.PngInfo()
    note.add_text("Comment", MARK)
    Image.fromarray(images[index]).save(sample := io.BytesIO(), "PNG", pnginfo=note)
    readme = render_markdown(
        Path(__file__).with_name("readme.md.jinja"),
        identity=checkpoint.identity,
        model=description,
        labels=output_labels(description),
        meanings=OUTPUT_MEANINGS,
        targets={entry.target for entry in parity.entries if any(c.name == DECISION_CHECK for c in entry.checks)},
        expected=expected,
    )
    card = model_card(description, checkpoint.identity, parity)
    return dict(zip(HANDOUTS, (readme, card, sample.getvalue(), json.dumps(expected, indent=1) + "\n"), strict=True))
