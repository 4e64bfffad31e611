name: resolution
description: Accuracy beside cost, for the same weights from 160 to 384 px. It needs your labelled images.

# vitbench run resolution --dataset imagenet/val --limit 5000
# Needs: pip install '.[timm]'. All these weights were trained at 224 px.
models:
  - {name: deit_tiny, weights: pretrained, label: DeiT-Ti}
  - {name: vit_tiny_patch16, weights: pretrained, label: ViT-Ti/16}
  - {name: "timm:resnet18.a1_in1k", weights: pretrained, label: ResNet-18}
resolutions: [160, 192, 224, 288, 384]
batch_sizes: 8
metrics: [macs, latency, accuracy]
