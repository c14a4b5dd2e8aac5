"""Several models, such as one recipe's seeds, on several data sets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from ..choices import SplitChoice
from ..data import Dataset
from ..errors import InputError
from ..inference.classifier import Classifier
from .evaluate import Chosen, Evaluation, evaluate
from .metrics import TITLES, Metrics

COLUMNS = ("auroc", "recall", "specificity", "macro_f1")  # of the one table


@dataclass(frozen=True)
class Spread:
    """Over the models, on one domain of one data set."""

    data: str
    domain: str
    mean: dict[str, float]
    deviation: dict[str, float]

    def shown(self, name: str) -> str:
        return f"{self.mean[name]:.3f} ± {self.deviation[name]:.3f}" if name in self.mean else "-"


@dataclass(frozen=True)
class Comparison:
    """Several models on several data sets.

    Attributes:
        models: Their identities.
        data: The data sets' names.
        evaluations: Each model on the first data set, then each on the next.
        spreads: For each data set and domain, the mean and deviation, if the models are seeds of one recipe.

    Example:
        >>> for spread in api.compare("milk10k", models=["runs/0", "runs/1"], split="test").spreads:
        ...     print(spread.domain, spread.shown("auroc"))
    """

    models: list[str]
    data: list[str]
    evaluations: list[Evaluation]
    spreads: list[Spread]

    def rows(self) -> list[list[str]]:
        rows, places = [], _by_place(self.evaluations)
        spreads = {(spread.data, spread.domain): spread for spread in self.spreads}
        for place, found in places.items():
            rows += [[*place, model, str(m.n), str(m.positives), *map(m.shown, COLUMNS)] for model, m in found]
            if place in spreads:
                rows.append([*place, "mean ± SD", "", "", *map(spreads[place].shown, COLUMNS)])
        return rows


def compare(
    models: Sequence[Classifier],
    sets: Sequence[Dataset],
    split: SplitChoice,
    robustness: bool,
    prevalence: float | None,
) -> Comparison:
    """All models are scored on the same photos: those that none of them has seen."""
    if len({model.description.task.name for model in models}) > 1:
        listed = "; ".join(f"{model.path} flags {model.description.task.name}" for model in models)
        raise InputError(f"models with different tasks cannot share a table: {listed}")
    names = [data.name for data in sets]
    names = [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    evaluations = [
        evaluate(model, chosen, name, robustness, prevalence)
        for chosen, name in zip((Chosen.of(models, data, split) for data in sets), names, strict=True)
        for model in models
    ]
    spreads = []
    for (data, domain), found in _by_place(evaluations).items():
        columns = {name: [getattr(metrics, name) for _, metrics in found] for name in TITLES}
        columns = {name: values for name, values in columns.items() if None not in values}
        if _are_seeds(models):
            mean, deviation = ({name: f(values) for name, values in columns.items()} for f in (fmean, stdev))
            spreads.append(Spread(data, domain, mean, deviation))
    return Comparison([model.identity for model in models], names, evaluations, spreads)


def _are_seeds(models: Sequence[Classifier]) -> bool:
    """A mean over other models, such as one and its export or its tuned copy, would describe none of them."""
    kinds = {
        (
            model.path.suffix,
            each.model_dump_json(
                include={"role", "architecture", "preprocessing", "task", "protocol", "trained_on", "cameras"}
            ),
        )
        for model in models
        for each in [model.description]
    }
    return len(kinds) == 1 < len(models) == len({model.identity for model in models})


def _by_place(evaluations: Sequence[Evaluation]) -> dict[tuple[str, str], list[tuple[str, Metrics]]]:
    places = defaultdict(list)
    for evaluation in evaluations:
        for domain, metrics in evaluation.domains.items():
            places[evaluation.data, domain].append((evaluation.title, metrics))
    return places
