name: gpu
description: All eight families on a GPU, in bf16 at batch 1 and 64.

models:
  - {name: vit_base_patch16, label: ViT-B/16}
  - {name: deit_small, label: DeiT-S}
  - {name: mixer_s16, label: Mixer-S/16}
  - {name: swin_tiny, label: Swin-T}
  - {name: t2t_vit_14, label: T2T-ViT-14}
  - {name: convit_tiny, label: ConViT-Ti}
  - {name: convmixer_1024_20, label: ConvMixer-1024/20}
  - {name: maxvit_tiny, args: {partition: 7}, label: MaxViT-T (partition 7)}
resolutions: [224, 448]
batch_sizes: [1, 64]
device: cuda
precision: bf16
metrics: [macs, memory, latency, throughput]
timing: {seconds: 0.8}

# At 896 px, a batch of 64 would give Swin 65,536 windows: one more than some kernels take.
claims:
  - {id: swin-memory-linear, kind: scaling, model: Swin-T, metric: activation_memory, degree: 1,
     batch_size: 32, resolutions: [224, 448, 672, 896], expect: any,
     statement: Swin's measured activation memory is linear in the pixels.}
  - {id: swin-overtakes-deit, kind: comparison, model: Swin-T, relation: overtakes, than: DeiT-S,
     metric: latency, batch_size: 32, resolutions: [224, 448, 896], expect: any,
     statement: Swin-T is slower than DeiT-S at 224 px and overtakes it as images grow.}
