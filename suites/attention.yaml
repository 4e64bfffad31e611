name: attention
description: The attention operation alone, by mask, backend and length.

# Each takes `args: {heads: 8, head_width: 64, window: 64}`.
models: ["attention:none", "attention:causal", "attention:local", "attention:padding"]
lengths: [256, 1024, 2048]
attention: [math, sdpa, flex]
# flex is fused only when compiled: use `compile: true` to time that, at some 30 s a case.
compile: false
timing: {seconds: 1}
