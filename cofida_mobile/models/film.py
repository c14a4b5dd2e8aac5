"""Feature-wise linear modulation (CoFiDA-M, Eq. 4–5), and the plain alternative that it is compared with."""

import torch
from torch import Tensor, nn


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Starting an edit at nothing lets the pretrained features survive the first steps."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class FiLM(nn.Module):
    def __init__(self, context: int, hidden: int, width: int) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(context, hidden), nn.ReLU(), zero_linear(hidden, 2 * width))

    def forward(self, v: Tensor, context: Tensor) -> Tensor:
        gamma_less_one, beta = self.net(context).float().chunk(2, dim=-1)
        return (1 + gamma_less_one) * v + beta


class Concatenation(nn.Module):
    """A linear map of the features and the context side by side, which starts as the features."""

    def __init__(self, context: int, width: int) -> None:
        super().__init__()
        self.net = zero_linear(width + context, width)

    def forward(self, v: Tensor, context: Tensor) -> Tensor:
        return v + self.net(torch.cat([v, context], dim=-1))
