"""A timm classifier that was trained elsewhere, as a student that every command takes."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from timm.models.deit import VisionTransformerDistilled
from torch import Tensor

from ..data import Dataset
from ..data.diagnoses import canonical
from ..data.labels import lacking, positives_among
from ..decision.threshold import fixed_threshold
from ..description import NOT_FOR_DIAGNOSIS, Architecture, Description, Preprocessing, Task
from ..errors import InputError
from ..models import Student
from ..utils.records import explain
from .photos import TrainingPhotos
from .post_hoc import domain_statistics, with_camera_signature, with_retake_check

TOLERANCE = 1e-3  # of the logits' size


def as_student(
    model: Any,
    classes: Sequence[str],
    positive: Sequence[str],
    size: int | None,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    threshold: float,
    terms: Sequence[str],
) -> Student:
    config = getattr(model, "pretrained_cfg", None)
    if not config or not (outputs := model.num_classes):
        raise InputError("this is not a classifier from timm.create_model")
    names = tuple(map(canonical, classes))
    if len(set(names)) != len(names) or len(names) != max(2, outputs):
        raise InputError(f"the model has {outputs} outputs, but the classes are {', '.join(names)}")
    flagged, cancer = positives_among(names, positive)
    if lacking(names, positive):
        raise InputError(f"the positive classes must be among {', '.join(names)}")
    centre, spread = (np.array(given or config[key]) for given, key in ((mean, "mean"), (std, "std")))
    try:
        description = Description(
            role="student",
            architecture=Architecture(backbone=config["architecture"], hidden=1, imported=True),
            preprocessing=Preprocessing(
                size=size or config["input_size"][-1], mean=(255 * centre).tolist(), std=(255 * spread).tolist()
            ),
            task=Task(classes=names, positive=flagged, cancer=cancer),
            protocol="all-labels",
            threshold=fixed_threshold(threshold, "on import"),
            terms=(NOT_FOR_DIAGNOSIS, *terms),
        )
    except ValidationError as error:
        raise InputError(explain(error)) from None

    model, student = copy.deepcopy(model).cpu().float().eval(), Student(description).eval()
    weights = model.state_dict()
    unlike = InputError(
        f"the model is not timm's {config['architecture']} with default settings, so a checkpoint cannot rebuild it"
    )
    try:
        if not student.backbone.state_dict().keys() <= weights.keys():  # its owner has folded it already
            student = student.reparameterised()
        student.backbone.load_state_dict({name: weights[name] for name in student.backbone.state_dict()})
        student = student.reparameterised()
        weight, bias = _affine_head(model, student.width)
        if outputs == 1:  # a sigmoid is a softmax against zero
            weight, bias = (torch.cat([torch.zeros_like(part), part]) for part in (weight, bias))
        student.classifier[0].load_state_dict({"weight": weight, "bias": bias})
        with torch.no_grad():
            shape = (2, *[description.preprocessing.size] * 2, 3)
            probes = torch.from_numpy(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
            wanted = model(((probes / 255 - torch.tensor(centre)) / torch.tensor(spread)).permute(0, 3, 1, 2).float())
            found = student(probes).logits[:, -outputs:]
    except KeyError, RuntimeError, AssertionError:
        raise unlike from None
    if not (found - wanted).abs().max() <= TOLERANCE * wanted.abs().max():
        raise unlike
    return student


@torch.no_grad()
def _affine_head(model: Any, width: int) -> tuple[Tensor, Tensor]:
    """Weight and bias of what follows the features: a linear layer, one behind BatchNorm, or the mean of two heads."""
    found = model.get_classifier()
    heads = [head.double() for head in copy.deepcopy(found if isinstance(found, tuple) else (found,))]
    probes = torch.cat([torch.zeros(1, width), torch.eye(width)]).double()
    if isinstance(model, VisionTransformerDistilled):
        values = heads[0](probes[:, : width // 2]) + heads[1](probes[:, width // 2 :])
        return (values[1:] - values[0]).T.float(), values[0].float() / 2  # its features are halved already
    values = torch.stack([head(probes) for head in heads]).mean(dim=0)
    return (values[1:] - values[0]).T.float(), values[0].float()


def learn_camera(student: Student, data: Dataset) -> Student:
    """The student with a retake check, and the statistics that `calibrate` and `tune` compare a new camera with."""
    photos = TrainingPhotos(data.all_in("train"), None, student.preprocessing.size)
    return with_camera_signature(with_retake_check(student, photos), photos).changed(domains=domain_statistics(photos))
