name: throughput
description: Throughput against batch size, for choosing a backbone to serve.

models: [deit_small, mixer_s16, swin_tiny, convit_tiny, maxvit_tiny]
resolutions: 224
batch_sizes: [1, 4, 16, 64, 256]
timing: {seconds: 3, skip_over_seconds: 20}
