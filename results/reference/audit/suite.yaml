name: dinov3_table
models:
- name: vit_small_patch16
  label: ViT-S/16
  resolutions:
  - 256x256
- name: vit_base_patch16
  label: ViT-B/16
  resolutions:
  - 256x256
- name: vit_large_patch16
  label: ViT-L/16
  resolutions:
  - 256x256
- name: timm:convnext_tiny
  label: ConvNeXt-T
  resolutions:
  - 256x256
- name: timm:convnext_small
  label: ConvNeXt-S
  resolutions:
  - 256x256
- name: timm:convnext_base
  label: ConvNeXt-B
  resolutions:
  - 256x256
- name: timm:convnext_large
  label: ConvNeXt-L
  resolutions:
  - 256x256
metrics:
- macs
- fvcore
device: cpu
