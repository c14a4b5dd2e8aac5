"""What the benchmarks share. They read the public data sets from the folder in COFIDA_DATA."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from cofida_mobile.data import Sample, read_data
from cofida_mobile.data.labels import class_of
from cofida_mobile.description import Description
from cofida_mobile.evaluation.bootstrap import interval, resamples
from cofida_mobile.evaluation.metrics import auroc
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Student
from cofida_mobile.reporting.spreadsheets import to_csv
from cofida_mobile.utils.allocator import keep_freed_memory

keep_freed_memory()  # as the command line does

# A process starts with its parent's peak memory, so a small one stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def data_folder(name: str) -> Path:
    if "COFIDA_DATA" not in os.environ:
        sys.exit(f"Set COFIDA_DATA to the folder that holds {name}/")
    return Path(os.environ["COFIDA_DATA"], name)


def clinical(*splits: str) -> list[list[Sample]]:
    """MILK10k's clinical photos, for each of `splits`."""
    samples = read_data(data_folder("milk10k")).samples
    return [[s for s in samples if s.domain == "clinical" and s.split == split] for split in splits]


def probabilities(student: Student, pixels: np.ndarray) -> np.ndarray:
    return run_network(student.outputs, pixels).probabilities.numpy()


def with_interval(figure: Callable[[np.ndarray], float], groups: Sequence, form: str = ".3f") -> str:
    """`figure` takes a weight for each photo. The interval is 95%, by a bootstrap over `groups`."""
    low, high = interval([figure(weights) for block in resamples(groups, 500) for weights in block])
    return f"{figure(np.ones(len(groups))):{form}} ({low:{form}} to {high:{form}})"


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds and peak memory in GB of a new Python process. The memory is read as Linux reports it."""
    line = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, kilobytes = subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout.split()
    return float(seconds), int(kilobytes) / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


class Truth:
    """The diagnoses of some photos, and the figures that the benchmarks give of a model's probabilities for them."""

    def __init__(self, samples: Sequence[Sample], model: Description) -> None:
        self.model, self.groups = model, np.array([sample.group for sample in samples])
        self.classes = np.array([class_of(sample.label, model.task) for sample in samples])
        self.is_melanoma = self.classes == model.task.classes.index("melanoma")
        self._counted = self.classes != model.task.classes.index("actinic_keratosis")

    def cancer_auroc(self, probabilities: np.ndarray, weights: np.ndarray) -> float:
        """Actinic keratoses are flagged but are no cancer, so they are left out."""
        task = self.model.task
        return auroc(task.is_positive(self.classes), task.scores(probabilities), weights * self._counted)

    def melanoma_auroc(self, probabilities: np.ndarray, weights: np.ndarray) -> float:
        return auroc(self.is_melanoma, probabilities[:, self.model.task.classes.index("melanoma")], weights)


def listed(samples: Sequence[Sample], table: Path, *columns: str) -> Path:
    """Writes a table of these photos, with those of their fields that `columns` names."""
    fields = {name: [getattr(sample, name) for sample in samples] for name in columns}
    table.write_text(to_csv({"path": [sample.path.resolve() for sample in samples], **fields}))
    return table


def pixels_of(paths: Iterable[Path], size: int) -> np.ndarray:
    return np.stack([read_photo(path, size) for path in paths])
