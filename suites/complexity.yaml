name: complexity
description: How the cost of all eight families grows with resolution, with the headline claims.

models:
  - {name: vit_tiny_patch16, label: ViT-Ti/16}
  - {name: deit_small, label: DeiT-S}
  - {name: mixer_s16, label: Mixer-S/16}
  - {name: swin_tiny, label: Swin-T}
  - {name: t2t_vit_7, label: T2T-ViT-7}
  - {name: convit_tiny, label: ConViT-Ti}
  - {name: convmixer_1024_20, label: ConvMixer-1024/20}
  - {name: maxvit_tiny, args: {partition: 7}, label: MaxViT-T (partition 7)}
resolutions: [224, 448, 672, 896, 1344, 1792]
metrics: [macs, memory, latency, throughput]

# A GPU times every size within this budget. Two CPU cores stop at about 672 px.
timing: {seconds: 4.5, skip_over_seconds: 6, never_skip_up_to: 672}

claims:
  - id: swin-linear
    statement: Swin's cost is linear in the pixels, where its windows tile the image.
    kind: scaling
    model: swin_tiny
    degree: 1
  - id: swin-linear-at-any-size
    statement: Swin's cost is linear in the pixels at any size.
    kind: scaling
    model: swin_tiny
    degree: 1
    resolutions: [224, 256, 384, 448, 512, 672]
    expect: refuted
    note: Maps that 7x7 windows do not tile are padded, and the padding is paid for.
  - id: vit-quadratic
    statement: ViT's cost is quadratic in the pixels.
    kind: scaling
    model: vit_tiny_patch16
    degree: 2
  - id: vit-linear
    statement: ViT's cost is linear in the pixels.
    kind: scaling
    model: vit_tiny_patch16
    degree: 1
    expect: refuted
  # Time depends on the machine, so any verdict is expected. Each says which sizes were timed.
  - id: swin-latency-linear
    statement: Swin's measured latency grows in proportion to the pixels.
    <<: &latency-slope {kind: scaling, metric: latency, degree: 1, overhead: false, expect: any}
    model: swin_tiny
  - id: vit-latency-linear
    statement: ViT's measured latency grows in proportion to the pixels.
    <<: *latency-slope
    model: vit_tiny_patch16
  - id: t2t-token-length
    statement: >-
      A soft split of size k, overlap s and padding p makes
      floor((H+2p-k)/(k-s)+1) x floor((W+2p-k)/(k-s)+1) tokens.
    <<: &soft-split
      kind: formula
      model: {name: t2t_vit_7, args: {depth: 1}}
      module: tokens_to_token.split1
      metric: tokens
      resolutions: [224, 97x131, 160x75]
      over: {k: [3, 4, 7], s: [1, 3], p: [0, 2]}
      where: s < k
      set: {splits: [[k, k - s, p], [3, 2, 1], [3, 2, 1]]}
    equals: floor((H + 2*p - k) / (k - s) + 1) * floor((W + 2*p - k) / (k - s) + 1)
  - id: t2t-token-length-without-floors
    statement: The same formula holds without the floors.
    <<: *soft-split
    equals: ((H + 2*p - k) / (k - s) + 1) * ((W + 2*p - k) / (k - s) + 1)
    expect: refuted
