"""`attention:MASK`: the attention operation alone, without projections."""

from torch import Tensor, nn

from vitbench_models.attention import Attention, Mask, Softmax, masks


class AttentionOperation(Attention):
    """Takes queries, keys and values stacked as (batch, 3, heads, length, head_width)."""

    def __init__(
        self, mask: str, length: int, heads: int = 8, head_width: int = 64, window: int = 64
    ) -> None:
        super().__init__(heads * head_width, heads, Softmax(mask=_mask(mask, length, window)))
        self.qkv = self.proj = nn.Identity()  # type: ignore[assignment]
        self.vitbench_input_shape = (3, heads, length, head_width)

    def forward(self, qkv: Tensor) -> Tensor:  # type: ignore[override]
        q, k, v = qkv.unbind(1)
        return self.operate(q, k, v, seams=None, want_weights=False)[0]


def _mask(name: str, length: int, window: int) -> Mask | None:
    """Return a mask that is a rule on positions, so that no tensor is copied to the device on each call."""
    known = {
        "causal": masks.Causal(),
        "local": masks.Local(window),
        "padding": masks.Where(lambda b, h, q, k: 4 * k < 3 * length, fixed=True),
        "random": masks.Where(
            lambda b, h, q, k: (q * 7919 + k + 1) ** 2 % 8191 % 2 == 0, fixed=True
        ),
    }
    return known.get(name)
