"""What a run may see of the data: its domains, its labels and its split."""

from dataclasses import replace

import numpy as np

from ..choices import Protocol
from ..data import Dataset
from ..data.domains import deployed_domain, is_dermoscopic
from ..data.labels import class_indices
from ..description import Description
from ..errors import InputError


def choose_domains(data: Dataset, protocol: Protocol, source: str | None, target: str | None) -> tuple[str | None, str]:
    """Source and target. Unless named, the target is the `deployed_domain`, and the source is the dermoscopic one."""
    source, target = (name and data.domain_named(name) for name in (source, target))
    if source and source == target and protocol == "unlabelled-target":
        raise InputError("--source-domain and --target-domain must differ")
    target = target or deployed_domain(data, "--target-domain", besides=source)
    if not source:
        others = [domain for domain in data.domains if domain != target]
        others = list(filter(is_dermoscopic, others)) or others
        source = others[0] if len(others) == 1 else None
    if protocol == "unlabelled-target" and source in (None, target):
        raise InputError(
            f"{data.origin}: the unlabelled-target protocol needs two domains, named with --source-domain "
            f"and --target-domain; it has {', '.join(data.domains)}"
        )
    return source, target


def with_visible_labels(data: Dataset, protocol: Protocol, source: str | None) -> Dataset:
    """Only the labels that the protocol allows. The others must go before the split is drawn."""
    if protocol == "all-labels":
        return data
    return data.having(s if s.domain == source else replace(s, label=None) for s in data.samples)


def check_enough(data: Dataset, description: Description) -> None:
    task = description.task
    classes = class_indices(data, task)
    for split, purpose in (("train", "learn from"), ("val", "validate on")):
        present = classes[np.array([sample.split == split for sample in data.samples]) & (classes >= 0)]
        positive = task.is_positive(present)
        if positive.all() or not positive.any():
            raise InputError(
                f"{data.origin}: its {split} split has {positive.sum()} photos of {task.name} and "
                f"{(~positive).sum()} of the rest, and needs both to {purpose}"
            )
