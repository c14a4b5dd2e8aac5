"""Fit the starter's concept head on MILK10k's training photos, and measure it on the test photos.

python benchmarks/concept_head.py HEAD.safetensors   # the package's is cofida_mobile/starter/concepts.safetensors
"""

import sys
from pathlib import Path

import numpy as np
import torch
from common import data_folder, print_table, with_interval
from sklearn.linear_model import Ridge

from cofida_mobile import api
from cofida_mobile.checkpoint import write_tensors
from cofida_mobile.concepts.starter import HeadDescription, features
from cofida_mobile.data import read_data


def correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray | None = None) -> float:
    (aa, ab), (_, bb) = np.cov(a, b, aweights=weights)
    return ab / np.sqrt(aa * bb)


@torch.no_grad()
def main(out: Path) -> None:
    starter, data = api.load_model(), read_data(data_folder("milk10k"))
    v = features(starter.student, data.samples)
    scores = torch.tensor([sample.concepts for sample in data.samples])
    train, val, test = (np.array([s.split == split for s in data.samples]) for split in ("train", "val", "test"))
    mean, std = v[train].mean(dim=0), v[train].std(dim=0) + 0.1 * v[train].std()
    x, y = ((v - mean) / std).numpy(), scores.logit(eps=1e-3).numpy()
    fits = (Ridge(alpha).fit(x[train], y[train]) for alpha in (10, 100, 1000, 10_000))
    best = max(fits, key=lambda fit: fit.score(x[val], y[val]))

    head, weight = torch.nn.Linear(v.shape[1], len(data.concepts)), torch.from_numpy(best.coef_) / std
    head.load_state_dict({"weight": weight, "bias": torch.from_numpy(best.intercept_) - weight @ mean})
    described = HeadDescription(student=starter.identity, names=data.concepts)
    write_tensors(out, head.state_dict(), described.model_dump_json())

    lesions, clinical = (
        np.array([s.group for s in data.samples]),
        np.array([s.domain == "clinical" for s in data.samples]),
    )

    def row(name: str, found: np.ndarray, wanted: np.ndarray) -> list[str]:
        both = with_interval(lambda w: correlation(found[test], wanted[test], w), lesions[test], ".2f")
        return [name, both, *(f"{correlation(found[r], wanted[r]):.2f}" for r in (test & clinical, test & ~clinical))]

    rows = map(row, data.concepts, head(v).sigmoid().T.numpy(), scores.T.numpy(), strict=True)
    print_table(["concept", "Pearson's r", "clinical alone", "dermoscopic alone"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
