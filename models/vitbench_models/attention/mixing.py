"""How attention weights and values become an output."""

import torch
from torch import Tensor, nn


class WeightedSum(nn.Module):
    """Each query receives the values, weighted by its row of scores."""

    cost_kind = "attention_mixing"

    def forward(self, weights_bhqk: Tensor, v_bhnd: Tensor) -> Tensor:
        return weights_bhqk.to(v_bhnd.dtype) @ v_bhnd


class Linear(nn.Module):
    """Mixing for scores that factor into features: keys meet values first, so cost is linear."""

    cost_kind = "attention_mixing"

    def __init__(self, epsilon: float = 1e-8) -> None:
        super().__init__()
        self.epsilon = epsilon

    def forward(self, q_bhnf: Tensor, k_bhnf: Tensor, v_bhnd: Tensor) -> Tensor:
        with torch.autocast(v_bhnd.device.type if v_bhnd.is_cuda else "cpu", enabled=False):
            summary_bhfd = k_bhnf.mT @ v_bhnd.to(k_bhnf.dtype)
            total_bhn1 = q_bhnf @ k_bhnf.sum(-2).unsqueeze(-1)
            return (q_bhnf @ summary_bhfd / (total_bhn1 + self.epsilon)).to(v_bhnd.dtype)
