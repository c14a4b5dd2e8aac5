"""When all-int8 misses the gate: which layers to keep in float, fewest first."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from cofida_mobile.quantization.sensitivity import rank_layers
from cofida_mobile.quantization.simulation import Int8Plan

from .parity import gate
from .parity.images import Images
from .phone_model import Source

GROWTH = 1.5
WORTH_A_FILE = 0.8  # of the simulated error of the last list that failed
_BATCH = 4  # ranking keeps every layer's output and gradient


def layers_to_raise(source: Source, plan: Int8Plan, images: Images) -> Iterator[tuple[str, ...]]:
    """Ever longer lists of the most sensitive layers, ending with all of them.

    `images` must not be among those judged. A list that fails on them in simulation is not worth a file.
    """
    student, graph = source.student, source.graph
    batches = [
        student.normalise(part)
        for batch in images.batches("Ranking layers")
        for part in torch.tensor(batch).split(_BATCH)
    ]
    ranked = tuple(rank_layers(student, graph, plan.ranges, batches))
    count, failed = 1, math.inf
    while count < len(ranked):
        trial = Int8Plan.of(graph, plan.ranges, ranked[:count])
        with torch.no_grad():
            answers = [student.calibrated(student.head(trial.simulate(graph, x)).logits).numpy() for x in batches]
        agreement = gate.Agreement.of(student.description, images.reference, np.concatenate(answers))
        # One changed decision is 2% of so few images, so only the errors are held to the gate here.
        passed = all(check.passed for check in gate.checks(agreement, "int8") if "error" in check.name)
        if passed and agreement.mean_error <= WORTH_A_FILE * failed:
            yield ranked[:count]
            failed = agreement.mean_error
        count = math.ceil(GROWTH * count)
    yield ranked
