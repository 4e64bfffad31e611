name: calibration
description: Measures a GPU once, so that `calibrate` can make a profile for `estimate`.

# Needs: pip install '.[timm]'. The models are chosen to run each kind of kernel at several widths.
models:
  - timm:resnet18
  - timm:resnet50
  - timm:resnext50_32x4d
  - timm:seresnet50
  - timm:vgg11_bn
  - timm:densenet121
  - timm:regnety_016
  - timm:regnetx_040
  - timm:mobilenetv2_100
  - timm:mobilenetv3_large_100
  - timm:efficientnet_b0
  - timm:tf_efficientnetv2_s
  - timm:mixnet_m
  - timm:ghostnet_100
  - timm:inception_v3
  - timm:xception41
  - timm:cspdarknet53
  - timm:nfnet_l0
  - timm:resnetv2_50d_gn
  - timm:convnext_tiny
  - timm:convnextv2_nano
  - timm:convmixer_768_32
  - timm:poolformer_s12
  - timm:focalnet_tiny_srf
  - timm:mixer_s16_224
  - timm:resmlp_12_224
  - timm:vit_tiny_patch16_224
  - timm:vit_base_patch16_224
  - timm:vit_base_patch32_224
  - timm:beit_base_patch16_224
  - timm:eva02_small_patch14_224
  - timm:swin_tiny_patch4_window7_224
  - timm:maxvit_tiny_tf_224
  - timm:coatnet_0_rw_224
  - timm:levit_192
  - timm:pvt_v2_b1
  - timm:xcit_tiny_12_p16_224
  - timm:cait_xxs24_224
  - timm:efficientvit_b1
  - timm:tiny_vit_11m_224
resolutions: 224
batch_sizes: [1, 8, 64, 256]
device: cuda
precision: fp16
metrics: [kernels, throughput]
timing: {seconds: 1}
