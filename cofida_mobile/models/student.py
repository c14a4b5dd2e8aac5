"""The student predicts the teacher's edit from the image alone (CoFiDA-M, Eq. 15)."""

from typing import Self

from torch import Tensor, nn

from ..description import Description, Outputs
from .film import zero_linear
from .network import Network, Output
from .retake import RetakeHead


class Student(Network):
    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__(description, pretrained)
        hidden = description.architecture.hidden
        self.edit = None
        if not description.architecture.imported:
            self.edit = nn.Sequential(
                nn.Linear(self.width, hidden), nn.ReLU(), nn.Dropout(0.2), zero_linear(hidden, self.width)
            )
        self.retake = RetakeHead(self.width) if description.architecture.retake else None

    def with_retake(self, head: RetakeHead | None) -> Self:
        twin = self.changed(architecture=self.description.architecture.changed(retake=head is not None))
        twin.retake = head
        return twin

    def head(self, v: Tensor) -> Output:
        return self.classify(v, v + self.edit(v) if self.edit else v)

    def forward(self, pixels: Tensor) -> Output:
        return self.head(self.features(pixels))

    def outputs(self, pixels: Tensor) -> Outputs:
        return self.outputs_of(self.features(pixels))

    def outputs_of(self, v: Tensor) -> Outputs:
        """What an exported file gives."""
        return Outputs(
            self.calibrated(self.head(v).logits), self.retake(v).softmax(dim=-1) if self.retake else v[:, :0]
        )
