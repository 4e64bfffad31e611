name: regression
description: Every family's exact figures, for `vitbench check`. Nothing is timed.

models:
  - vit_tiny_patch16
  - deit_tiny_distilled
  - mixer_s32
  - swin_tiny
  - t2t_vit_7
  - t2t_vit_t_14
  - convit_tiny
  - convmixer_1024_20
  - maxvit_tiny
resolutions: [256x320]  # not square, and Swin has to pad it
device: cpu
metrics: [macs, predicted_memory]
