name: training
description: The time and memory of a whole training step, beside the predicted memory.

models: [deit_tiny, mixer_s32, swin_tiny, t2t_vit_7, convit_tiny, maxvit_tiny]
resolutions: 224
batch_sizes: 8
mode: train
metrics: [macs, predicted_memory, memory, latency, throughput]
