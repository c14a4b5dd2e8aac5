"""The confidence-gated concept embedding (CoFiDA-M, Eq. 1–3)."""

import torch
from torch import Tensor, nn

EMBEDDING = 32
CONTEXT = 256


class ConceptEmbedding(nn.Module):
    def __init__(self, concepts: int, gate: bool = True) -> None:
        super().__init__()
        self.gate = gate
        self.tables = nn.Parameter(torch.randn(concepts, 2, EMBEDDING))
        self.mlp = nn.Sequential(nn.Linear(concepts * EMBEDDING, CONTEXT), nn.ReLU(), nn.Linear(CONTEXT, CONTEXT))

    def gated(self, scores: Tensor) -> Tensor:
        """N×A scores → N×A×32. The confidence gate halves the weight of a score of 0.5.

        A NaN, from a data set without that concept, has no weight at all.
        """
        q = torch.stack([1 - scores, scores], dim=-1).nan_to_num(0)
        gate = q.square().sum(dim=-1, keepdim=True) if self.gate else 1
        return gate * torch.einsum("nas,ase->nae", q, self.tables)

    def forward(self, scores: Tensor) -> Tensor:
        return self.mlp(self.gated(scores).flatten(1))
