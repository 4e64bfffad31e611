"""Attention written without a matrix product, and the gates and norms that resemble it.

Each is a function of tokens (batch, N, C).
"""

import torch
from torch import nn
from torch.nn import functional as F

N, C, K = 16, 8, 5
EMBEDDING = N * C * 48


class Net(nn.Module):
    def __init__(self, mix):
        super().__init__()
        self.embed, self.mix = nn.Conv2d(3, C, 4, 4), mix
        self.gain = nn.Parameter(torch.ones(C))

    def forward(self, images):
        tokens = self.embed(images).flatten(2).transpose(1, 2)
        wants_gain = "gain" in self.mix.__code__.co_varnames
        return self.mix(tokens, self.gain) if wants_gain else self.mix(tokens)


def pairs(t):
    return t[:, :, None] * t[:, None]


def broadcast(t):
    weights = pairs(t).sum(-1).softmax(-1)
    return (weights[..., None] * t[:, None]).sum(2)


def repeated(t):
    n = t.shape[1]
    return (t.repeat_interleave(n, 1) * t.repeat(1, n, 1)).mean(-1)


def by_query(t):
    return torch.stack([(t[:, i, None] * t).mean(-1) for i in range(t.shape[1])], 1)


def by_channel(t):
    return sum(t[:, :, None, c] * t[:, None, :, c] for c in range(C))


def by_addcmul(t):
    scores = t.new_zeros(len(t), t.shape[1], t.shape[1])
    for c in range(C):
        scores.addcmul_(t[:, :, None, c], t[:, None, :, c])
    return scores


def unfolded(t, k=K):
    near = F.pad(t, (0, 0, k // 2, k // 2)).unfold(1, k, 1)
    weights = (t[..., None] * near).sum(2).softmax(-1)
    return (weights[:, :, None] * near).sum(-1)


def shifted(t):
    weights = torch.stack([(t * t.roll(s + 1, 1)).sum(-1) for s in range(K)], -1).softmax(-1)
    out = torch.zeros_like(t)
    for s in range(K):
        out += weights[..., s, None] * t.roll(s + 1, 1)
    return out


def along_edges(t):
    n = t.shape[1]
    source, target = torch.arange(n * n) % n, torch.arange(n * n) // n
    weights = (t[:, source] * t[:, target]).sum(-1, keepdim=True).exp()
    return torch.zeros_like(t).index_add(1, target.to(t.device), weights * t[:, source])


def residual(t, gain):
    for _ in range(6):
        t = t + gain * F.layer_norm(t, [C])
    return t.mean(1)


def rms_then_centred(t, gain):
    t = t * (t * t).mean(-1, keepdim=True).rsqrt() * gain
    return t - t.mean(-1, keepdim=True)


def distances_by_query(t):
    return torch.stack([(t[:, i, None] - t).abs().sum(-1) for i in range(t.shape[1])], 1)


def running_softmax(t):
    out = torch.zeros_like(t)
    for key in t.split(1, 1):
        weight = (t * key).sum(-1, keepdim=True).sigmoid()
        out = out * (1 - weight) + weight * key
    return out


def recurrent(t):
    state, outputs = t.new_zeros(len(t), C, C), []
    for token in t.unbind(1):
        state = state + token[:, :, None] * token[:, None]
        outputs.append((token[:, :, None] * state).sum(1))
    return torch.stack(outputs, 1)


ALL_PAIRS = N * N * C
COUNTED = {
    "broadcast": (broadcast, 2 * ALL_PAIRS),
    "mean": (lambda t: pairs(t).mean(-1), ALL_PAIRS),
    "scaled": (lambda t: (pairs(t) * 0.5 / 3).sum(-1), ALL_PAIRS),
    "biased": (lambda t, gain: (pairs(t) + gain).sum(-1), ALL_PAIRS),
    "three factors": (lambda t, gain: (pairs(t) * gain).sum(-1), ALL_PAIRS),
    "moved": (lambda t: pairs(t).permute(0, 3, 1, 2).contiguous().flatten(2).sum(1), ALL_PAIRS),
    "widened": (lambda t: pairs(t).double().sum(-1), ALL_PAIRS),
    "expanded": (
        lambda t: torch.mul(*torch.broadcast_tensors(t[:, :, None], t[:, None])).sum(-1),
        ALL_PAIRS,
    ),
    "in place": (lambda t: t[:, :, None].repeat(1, 1, N, 1).mul_(t[:, None]).sum(-1), ALL_PAIRS),
    "cosine": (lambda t: F.cosine_similarity(t[:, :, None], t[:, None], dim=-1), ALL_PAIRS),
    "gated": (lambda t: (t.sigmoid()[:, :, None] * t[:, None]).sum(-1), ALL_PAIRS),
    "repeated": (repeated, ALL_PAIRS),
    "by query": (by_query, ALL_PAIRS),
    "by channel": (by_channel, ALL_PAIRS),
    "addcmul": (by_addcmul, ALL_PAIRS),
    "stacked": (
        lambda t: torch.stack([t[:, :, None, c] * t[:, None, :, c] for c in range(C)]).sum(0),
        ALL_PAIRS,
    ),
    "along edges": (along_edges, 2 * ALL_PAIRS),
    "running softmax": (running_softmax, 2 * ALL_PAIRS),
    "then normalised": (lambda t: (scores := by_channel(t)) / scores.sum(-1, True), ALL_PAIRS),
    "unfolded": (unfolded, 2 * N * K * C),
    "shifted": (shifted, 2 * N * K * C),
    "row by row": (lambda t: (t * t.flip(1)).sum(-1), N * C),
    "with a weight": (lambda t, gain: (t * gain).sum(-1), N * C),
}
MARKED = {
    "squared distance": lambda t: (t[:, :, None] - t[:, None]).square().sum(-1),
    "norm of differences": lambda t: (t[:, :, None] - t[:, None]).norm(dim=-1),
    "additive": lambda t: (t[:, :, None] + t[:, None]).tanh().mean(-1),
    "largest product": lambda t: pairs(t).amax(-1),
    "rectified products": lambda t: pairs(t).relu().sum(-1),
    "summed over keys": lambda t: pairs(t).sum(2),
    "slices added": lambda t: sum(pairs(t).unbind(-1)),
    "pooled": lambda t: F.avg_pool1d(pairs(t).flatten(1, 2), C),
    "causal": lambda t: pairs(t).permute(0, 3, 1, 2).tril().sum(1),
    "distances by channel": lambda t: sum(
        (t[:, :, None, c] - t[:, None, :, c]).abs() for c in range(C)
    ),
    "cdist": lambda t: torch.cdist(t, t, p=1),
}
FREE = {
    "squeeze and excite": lambda t: (t * t.mean(1, keepdim=True).sigmoid()).mean(1),
    "spatial gate": lambda t: (t * t.mean(2, keepdim=True).sigmoid()).sum(1),
    "swish": lambda t: (t * t.sigmoid()).sum(1),
    "self gate": lambda t: (t * t.relu()).sum(1),
    "third moment": lambda t: (t * t * t).sum(-1),
    "halves": lambda t: torch.mul(*t.chunk(2, -1)).mean(1),
    "layer scale": lambda t, gain: (t * gain).mean(1),
    "residual": residual,
    "rms norm": rms_then_centred,
    "l2 norm": lambda t: t / (t * t).sum(-1, keepdim=True).sqrt(),
    "variance": lambda t: ((t - (mean := t.mean(-1, keepdim=True))) * (t - mean)).sum(-1),
    "blend": lambda t: t.sigmoid() * t + (1 - t.sigmoid()) * t.flip(1),
    "focal gates": lambda t: t * t[..., :1] + t.exp() * t[..., 1:2] + t.mean(1, True) * t[..., 2:3],
    "norm after a class token": lambda t, gain: rms_then_centred(
        torch.cat([gain.expand(len(t), 1, C), t], 1), gain
    ),
    "rotary": lambda t, gain: t * gain.cos() + t.flip(-1) * gain.sin(),
    "coordinate gate": lambda t: (t * (t.mean(1, keepdim=True) * t.mean(2, keepdim=True))).mean(1),
}


def broadcast_net():
    return Net(broadcast)


def distance_net():
    return Net(distances_by_query)


def neighbourhood(k=3):
    return Net(lambda t: unfolded(t, k))


def unreduced_net():
    return Net(lambda t: t[:, :, None] - t[:, None])
