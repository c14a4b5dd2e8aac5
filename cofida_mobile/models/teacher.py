"""The teacher edits image features according to concept scores (CoFiDA-M, Eq. 1–6)."""

from typing import Self

from torch import Tensor, nn

from ..description import Description, Outputs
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

    def with_backbone(self, backbone: nn.Module) -> Self:
        """The same head, not copied. With `nn.Identity`, the teacher takes cached features in place of pixels."""
        twin = self.changed()
        twin.backbone = backbone
        return twin

    def features(self, pixels: Tensor) -> Tensor:
        return pixels if isinstance(self.backbone, nn.Identity) else super().features(pixels)

    def head(self, v: Tensor, concepts: Tensor | None = None) -> Output:
        return self.classify(v, self.film(v, self.embedding(concepts)) if self.concepts else v)

    def forward(self, pixels: Tensor, concepts: Tensor | None = None) -> Output:
        return self.head(self.features(pixels), concepts)

    def outputs(self, pixels: Tensor, concepts: Tensor) -> Outputs:
        probabilities = self.calibrated(self(pixels, concepts).logits)
        return Outputs(probabilities, probabilities[:, :0])
