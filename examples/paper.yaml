# MyNet's accuracies are invented. The baselines' are those that timm publishes.
models:
  - {name: my_model.py:build, args: {width: 48}, label: MyNet-T, group: Ours, scores: {Top-1 (%): 74.6}}
  - {name: my_model.py:build, args: {width: 80}, label: MyNet-S, group: Ours, scores: {Top-1 (%): 79.3}}
  - {name: my_model.py:build, args: {width: 112}, label: MyNet-B, group: Ours, scores: {Top-1 (%): 81.2}}
  - {name: timm:resnet18, label: ResNet-18, group: ResNet, scores: {Top-1 (%): 71.5}}
  - {name: timm:resnet50, label: ResNet-50, group: ResNet, scores: {Top-1 (%): 80.4}}
  - {name: timm:deit_tiny_patch16_224, label: DeiT-Ti, group: DeiT, scores: {Top-1 (%): 72.2}}
  - {name: timm:deit_small_patch16_224, label: DeiT-S, group: DeiT, scores: {Top-1 (%): 79.9}}
resolutions: 224
metrics: macs
