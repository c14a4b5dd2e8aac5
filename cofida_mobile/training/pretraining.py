"""The `pretrain` run, and starting another run from its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from ..checkpoint import Checkpoint, identity_of_content, read_tensors
from ..data import Dataset
from ..data.history import History
from ..data.splits import with_splits
from ..description import NOT_FOR_DIAGNOSIS, BackboneName
from ..errors import InputError
from ..models import Network
from ..models.backbone import preprocessing_for
from ..models.encoder import Encoder
from ..recipe import Recipe
from ..utils.files import sha256
from ..utils.progress import note
from ..utils.records import Stored
from .hardware import create_accelerator
from .loop import fit
from .photos import TrainingPhotos, cached_sizes
from .run_folder import RunFolder, inputs_of
from .stages.contrastive import ContrastiveStage


class _Description(Stored):
    backbone: BackboneName
    terms: tuple[str, ...]


@dataclass(frozen=True)
class Pretrained:
    """A backbone from `pretrain`.

    Attributes:
        path, identity: Its file, and the start of that file's SHA-256.
        backbone: The timm model's name.
        terms: The terms of use that a model inherits from it.
        weights: Its state dict.

    Example:
        >>> api.train("lesions.csv", "runs/mine", start=api.pretrain("photos/", "runs/pre").path)
    """

    path: Path
    identity: str
    backbone: str
    terms: tuple[str, ...]
    weights: dict[str, Tensor]

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, text = read_tensors(path)
        if '"role"' in text:
            raise InputError(f"{path}: a whole model, and not the result of `pretrain`")
        description = _Description.parse(text, path)
        return cls(path, sha256(path)[:16], description.backbone, description.terms, weights)

    @property
    def history(self) -> History:
        return History.find(self.path, self.identity)

    def require_one_of(self, *backbones: str | tuple[str, ...]) -> None:
        if self.backbone not in backbones:
            trained = " and ".join(name for name in backbones if isinstance(name, str))
            raise InputError(f"{self.path}: pre-trained {self.backbone}, but this run trains {trained}")

    def start(self, network: Network) -> None:
        """Give the network these weights, if it has this backbone."""
        if network.description.architecture.backbone == self.backbone:
            try:
                network.backbone.load_state_dict(self.weights)
            except RuntimeError:
                raise InputError(f"{self.path}: its weights do not fit {self.backbone} at this image size") from None
            note(f"The {network.description.role} starts from {self.path} ({self.identity}).")


def pretrain(data: Dataset, folder: RunFolder, recipe: Recipe, model: Checkpoint | None, overwrite: bool) -> Pretrained:
    """On the training split alone, so that a later run's validation and test photos stay unseen."""
    history = History.find(model.path, model.identity) if model else History()
    size = model.description.preprocessing.size if model else recipe.image_size
    data = history.with_its_splits(history.recognise(data, cached_sizes(size)))
    data = with_splits(data) if any(sample.label or sample.split for sample in data.samples) else data.all_in("train")
    history += History.of(data.samples)  # the whole split, or a later run would split the held-out photos again
    data = data.having(sample for sample in data.samples if sample.split == "train")
    if len(data.samples) < 2:
        raise InputError(f"{data.origin}: contrastive learning needs at least two training photos")
    inputs = inputs_of(data, recipe, f"pretrain {model and model.identity}")
    folder.check(inputs, overwrite)

    torch.manual_seed(recipe.seed)
    name = model.description.architecture.backbone if model else recipe.student.backbone
    if not isinstance(name, str):
        raise InputError(f"{model and model.path}: its encoders are frozen; pre-train the run's student")
    preprocessing = model.description.preprocessing if model else preprocessing_for(name, recipe.image_size)
    encoder = Encoder(
        name,
        preprocessing,
        recipe.pretrained and not model,
        whole=bool(model and model.description.architecture.imported),
    )
    if model:
        encoder.backbone.load_state_dict(model.network.backbone.state_dict())
    stage = ContrastiveStage(encoder, TrainingPhotos(data, None, preprocessing.size), recipe)
    note(f"Pre-training {name} on {len(data.samples)} photos.")
    with folder.started(inputs, recipe, overwrite) as writer:
        epochs = fit(stage, recipe.pretrain, create_accelerator(), recipe.seed, folder.state(stage.name))
        terms = tuple(dict.fromkeys([*(model.description.terms if model else [NOT_FOR_DIAGNOSIS]), *data.terms]))
        weights, text = encoder.backbone.state_dict(), _Description(backbone=name, terms=terms).model_dump_json()
        writer.record({"epochs": {"pretraining": epochs}})
        content = writer.keep(folder.backbone, weights, text, history)
    return Pretrained(folder.backbone, identity_of_content(content), name, terms, weights)
