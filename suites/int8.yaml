name: int8
description: What int8 gains in speed and costs in accuracy, on two runtimes. It needs your labelled images.

# vitbench run int8 --dataset imagenet/val --limit 5000
# Needs: pip install '.[timm,openvino]'
models:
  - {name: deit_tiny, weights: pretrained, label: DeiT-Ti}
  - {name: vit_tiny_patch16, weights: pretrained, label: ViT-Ti/16}
  - {name: "timm:resnet18.a1_in1k", weights: pretrained, label: ResNet-18}
device: cpu
runtime: [onnxruntime, openvino]
precision: [fp32, int8]
metrics: [macs, latency, accuracy]
timing: {seconds: 3}
