name: token-merging
description: What merging tokens saves DeiT-Ti, and what it loses. Give labelled images with --dataset.

x-deit: &deit
  name: token_merging.py:deit
  preprocess: {crop_fraction: 0.9, interpolation: bicubic, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
models:
  - {<<: *deit, label: DeiT-Ti}
  - {<<: *deit, label: Merged, group: Fixed rate, over: {rate: [8, 12, 16]}}
  - {<<: *deit, label: Merged, group: Threshold, over: {threshold: [0.95, 0.92, 0.9]}}
reference: DeiT-Ti
batch_sizes: 8
metrics: [macs, throughput, accuracy]
