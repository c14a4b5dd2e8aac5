"""The objective of guided-tuning (Eq. 4), for any two losses."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Loss = Callable[[Sequence[Tensor]], Tensor]


def guided_loss(
    theta: Sequence[Tensor], target: Loss, adapt: Loss, alpha: float, beta1: float, beta2: float, second_order: bool
) -> Tensor:
    """L(target; θ) + β₁·L(target; θ̂) + β₂·L(adapt; θ̂), where θ̂ = θ − α·∇L(adapt; θ).

    The paper averages over K meta-domains; the caller draws one a step, which is the same in expectation.
    """
    if not alpha:  # θ̂ is θ, which saves two of the four passes
        return (1 + beta1) * target(theta) + beta2 * adapt(theta)
    gradients = torch.autograd.grad(adapt(theta), theta, create_graph=second_order, materialize_grads=True)
    stepped = [value - alpha * gradient for value, gradient in zip(theta, gradients, strict=True)]
    return target(theta) + beta1 * target(stepped) + beta2 * adapt(stepped)
