"""The student predicts the teacher's edit from the image alone (CoFiDA-M, Eq. 15)."""

from typing import Self

from torch import Tensor, nn

from ..description import Description, Outputs
from .backbone import can_fold, folded
from .correction import CameraCorrection
from .film import zero_linear
from .network import Network, Output
from .retake import RetakeHead
from .signature import Signature


class Student(Network):
    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__(description, pretrained)
        architecture, classes = description.architecture, len(description.task.classes)
        self.edit = None
        if not architecture.imported:
            hidden = architecture.hidden
            self.edit = nn.Sequential(
                nn.Linear(self.width, hidden), nn.ReLU(), nn.Dropout(0.2), zero_linear(hidden, self.width)
            )
        self.retake = RetakeHead(self.width) if architecture.retake else None
        self.signature = Signature(architecture.signature) if architecture.signature else None
        self.correction = CameraCorrection() if architecture.correction else None
        self.head_change = zero_linear(self.width, classes) if architecture.head_change else None

    def with_retake(self, head: RetakeHead | None) -> Self:
        return self._with("retake", head, head is not None)

    def with_signature(self, signature: Signature | None) -> Self:
        return self._with("signature", signature, len(signature.mean) if signature else 0)

    def with_correction(self, correction: CameraCorrection | None) -> Self:
        return self._with("correction", correction, correction is not None)

    def with_head_change(self, change: nn.Linear) -> Self:
        return self._with("head_change", change, True)

    def reparameterised(self) -> Self:
        """With its branches folded, if it is of a family that is made for that, such as MobileOne."""
        if self.description.architecture.reparameterised or not can_fold(self.backbone):
            return self
        twin = self.changed(architecture=self.description.architecture.changed(reparameterised=True))
        twin.backbone = folded(self.backbone)
        return twin

    def _with(self, part: str, module: nn.Module | None, stated: int) -> Self:
        twin = self.changed(architecture=self.description.architecture.changed(**{part: stated}))
        vars(twin).pop(part, None)
        twin._modules[part] = module
        return twin

    def normalise(self, pixels: Tensor) -> Tensor:
        return self.normalise_planes(pixels.permute(0, 3, 1, 2)) if self.correction else super().normalise(pixels)

    def normalise_planes(self, planes: Tensor) -> Tensor:
        """For N×3×H×W, as Core ML hands over an image."""
        return self.rescale(self.correction(planes) if self.correction else planes, planar=True)

    def head(self, v: Tensor) -> Output:
        output = self.classify(v, v + self.edit(v) if self.edit else v)
        return output._replace(logits=output.logits + self.head_change(v)) if self.head_change else output

    def forward(self, pixels: Tensor) -> Output:
        return self.head(self.features(pixels))

    def outputs(self, pixels: Tensor) -> Outputs:
        return self.outputs_of(self.features(pixels))

    def outputs_of(self, v: Tensor) -> Outputs:
        return Outputs(
            self.calibrated(self.head(v).logits), self.retake(v).softmax(dim=-1) if self.retake else v[:, :0]
        )
