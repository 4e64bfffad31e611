name: deploy
description: Whether the fastest backbone is still the fastest on another runtime, or in int8.

# Needs: pip install '.[timm,openvino]'
models:
  - {name: deit_tiny, label: DeiT-Ti}
  - {name: mixer_s32, label: Mixer-S/32}
  - {name: "timm:resnet18", label: ResNet-18}
  - {name: "timm:mobilenetv3_large_100", label: MobileNetV3-L}
resolutions: 224
device: cpu
runtime: [torch, onnxruntime, openvino]
precision: [fp32, int8]
metrics: [macs, memory, latency]
timing: {seconds: 4}
