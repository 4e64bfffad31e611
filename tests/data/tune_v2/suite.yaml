models:
- name: ../nets.py:colours
  label: nets.py:colours (width=256)
  args:
    width: 256
  preprocess:
    mean:
    - 0.5
    - 0.5
    - 0.5
    std:
    - 0.5
    - 0.5
    - 0.5
resolutions: 96x96
runtime: onnxruntime
device: cpu
metrics:
- macs
- latency
- accuracy
dataset:
  path: ../images
