models:
  - {name: "timm:resnet10t", label: ResNet, args: {num_classes: 10}}
  - "timm:test_vit"
  - {name: deit_tiny, args: {depth: 1}}
device: cpu
metrics: macs
check: {memory: 10%}  # our GELU no longer overwrites its input
