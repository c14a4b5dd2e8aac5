"""The teacher edits image features according to concept scores (CoFiDA-M, Eq. 1–6)."""

from torch import Tensor

from ..description import Description
from .concepts import CONTEXT, ConceptEmbedding
from .film import Concatenation, FiLM
from .network import Network, Output


class Teacher(Network):
    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__(description, pretrained)
        architecture = description.architecture
        self.concepts = architecture.concepts
        if self.concepts:
            self.embedding = ConceptEmbedding(len(self.concepts), architecture.gated)
            self.film = (
                FiLM(CONTEXT, architecture.hidden, self.width)
                if architecture.film
                else Concatenation(CONTEXT, self.width)
            )

    def head(self, v: Tensor, concepts: Tensor | None = None) -> Output:
        return self.classify(v, self.film(v, self.embedding(concepts)) if self.concepts else v)

    def forward(self, pixels: Tensor, concepts: Tensor | None = None) -> Output:
        return self.head(self.features(pixels), concepts)

    def probabilities(self, pixels: Tensor, concepts: Tensor) -> Tensor:
        return self.calibrated(self(pixels, concepts).logits)
