"""The student predicts the teacher's edit from the image alone (CoFiDA-M, Eq. 15)."""

from torch import Tensor, nn

from ..description import Description
from .film import zero_linear
from .network import Network, Output


class Student(Network):
    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__(description, pretrained)
        hidden = description.architecture.hidden
        self.edit = None
        if not description.architecture.imported:
            self.edit = nn.Sequential(
                nn.Linear(self.width, hidden), nn.ReLU(), nn.Dropout(0.2), zero_linear(hidden, self.width)
            )

    def head(self, v: Tensor) -> Output:
        return self.classify(v, v + self.edit(v) if self.edit else v)

    def forward(self, pixels: Tensor) -> Output:
        return self.head(self.features(pixels))

    def probabilities(self, pixels: Tensor) -> Tensor:
        return self.calibrated(self(pixels).logits)
