models:
  - {name: "timm:resnet10t", label: ResNet, args: {num_classes: 10}}
  - {name: deit_tiny, args: {depth: 1}}
resolutions: 64
device: cpu
threads: 1
metrics: macs
estimate_for: rtx4090
