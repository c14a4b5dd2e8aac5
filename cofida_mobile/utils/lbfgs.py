"""Fitting a few numbers to convergence."""

from collections.abc import Callable

import torch
from torch import Tensor


def minimise(loss: Callable[[], Tensor], unknowns: list[Tensor], steps: int = 200, history: int = 100) -> None:
    """By L-BFGS, in place. A shorter `history` makes each step cheaper."""
    optimizer = torch.optim.LBFGS(unknowns, max_iter=steps, history_size=history, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()
        return value

    optimizer.step(evaluate)
