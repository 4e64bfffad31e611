name: precisions
description: Speed and memory in fp32, tf32, fp16 and bf16, with autocast and with cast weights.

models: [deit_small, swin_tiny, convit_tiny]
resolutions: 224
batch_sizes: 8
precision: [fp32, tf32, fp16, bf16]  # a CPU records tf32 as unsupported
cast: [autocast, weights]
timing: {seconds: 2, skip_over_seconds: 20, timeout_seconds: 120}
