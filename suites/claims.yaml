name: claims
description: The catalogue. What the eight papers claim of cost and structure, and what readers assume.

models:
  - {name: vit_base_patch16, label: ViT-B/16}
  - {name: deit_small, label: DeiT-S}
  - {name: mixer_b16, label: Mixer-B/16}
  - {name: swin_tiny, label: Swin-T}
  - {name: t2t_vit_14, label: T2T-ViT-14}
  - {name: convit_tiny, label: ConViT-Ti}
  - {name: convmixer_1024_20, label: ConvMixer-1024/20}
  - {name: maxvit_tiny, label: MaxViT-T}
  - {name: maxvit_tiny, args: {partition: 7}, label: MaxViT-T (partition 7)}
resolutions: [224, 448, 672, 896, 1120]
metrics: [macs]
timing: {seconds: 3}

x-papers:
  - &vit {source: "Dosovitskiy et al., An Image is Worth 16x16 Words, arXiv 2010.11929"}
  - &swin {source: "Liu et al., Swin Transformer, arXiv 2103.14030"}
  - &t2t {source: "Yuan et al., Tokens-to-Token ViT, arXiv 2101.11986"}
  - &deit {source: "Touvron et al., Training data-efficient image transformers, arXiv 2012.12877"}
  - &convit {source: "d'Ascoli et al., ConViT, arXiv 2103.10697"}
  - &convmixer {source: "Trockman and Kolter, Patches Are All You Need?, arXiv 2201.09792"}
  - &mixer {source: "Tolstikhin et al., MLP-Mixer, arXiv 2105.01601"}
  - &maxvit {source: "Tu et al., MaxViT, arXiv 2204.01697"}

claims:
  # ViT
  - <<: *vit
    id: vit-tokens
    statement: ViT works on HW/p² + 1 tokens.
    kind: formula
    model: {name: vit_tiny_patch16, args: {depth: 1}}
    module: blocks.0
    metric: tokens
    resolutions: [224, 448, 96x160]
    over: {p: [8, 16, 32]}
    set: {patch: p}
    equals: H*W / p^2 + 1
  - <<: *vit
    id: vit-block-cost
    statement: A ViT block costs 12ND² + 2N²D MACs.
    kind: formula
    model: {name: vit_base_patch16, args: {depth: 2}}
    module: blocks.*
    resolutions: [224, 896, 96x160]
    over: {D: [192, 768]}
    let: {N: H*W / 16^2 + 1}
    set: {width: D}
    equals: 12*N*D^2 + 2*N^2*D
  - {<<: *vit, id: vit-quadratic, kind: scaling, model: ViT-B/16, degree: 2,
     statement: ViT's cost is quadratic in the pixels.}
  - {<<: *vit, id: vit-linear, kind: scaling, model: ViT-B/16, degree: 1, expect: refuted,
     statement: ViT's cost is linear in the pixels.,
     note: "Readers assume it, since the slope on log axes is only 1.08 from 224 to 448 px."}

  # Swin
  - {<<: *swin, id: swin-linear, kind: scaling, model: Swin-T, degree: 1,
     resolutions: [224, 448, 672, 896, 1120, 224x448, 672x448],
     statement: "Swin's cost is linear in the pixels, where its windows tile the image."}
  - {<<: *swin, id: swin-linear-at-any-size, kind: scaling, model: Swin-T, degree: 1,
     resolutions: [224, 256, 384, 448, 512, 672], expect: refuted,
     statement: Swin's cost is linear in the pixels at any size.,
     note: Padding to whole windows adds 25% at 256 px and 8% at 384.}
  - <<: [*swin, &first-stage {kind: formula, module: stages.0.blocks.*.attn,
         model: {name: swin_tiny, args: {depths: [2], heads: [3]}},
         resolutions: [224, 448x224], let: {h: H/4, w: W/4}}]
    id: swin-window-attention-cost
    statement: Window attention costs 4hwC² + 2M²hwC MACs.
    over: {M: [4, 7, 14], C: [48, 96]}
    set: {window: M, width: C}
    equals: 4*h*w*C^2 + 2*M^2*h*w*C
  - <<: [*swin, *first-stage]
    id: swin-global-attention-cost
    statement: Global attention costs 4hwC² + 2(hw)²C MACs.
    over: {C: [48, 96]}
    set: {window: H + W, width: C}
    equals: 4*h*w*C^2 + 2*(h*w)^2*C
  - <<: [*swin, &swin-shape {kind: formula, model: Swin-T, resolutions: [224, 96x160], let: {C: 96}}]
    id: swin-patch-features
    statement: A patch has 48 features, which one linear map takes to C.
    module: patch_embed.proj
    equals: H/4 * W/4 * 48 * C
  - {<<: [*swin, *swin-shape], id: swin-stage-1, module: stages.0, metric: shape,
     equals: [H/4, W/4, C], statement: Swin's first stage is H/4 × W/4 × C.}
  - {<<: [*swin, *swin-shape], id: swin-stage-2, module: stages.1, metric: shape,
     equals: [H/8, W/8, 2*C], statement: Swin's second stage is H/8 × W/8 × 2C.}
  - {<<: [*swin, *swin-shape], id: swin-stage-3, module: stages.2, metric: shape,
     equals: [H/16, W/16, 4*C], statement: Swin's third stage is H/16 × W/16 × 4C.}
  - {<<: [*swin, *swin-shape], id: swin-stage-4, module: stages.3, metric: shape,
     equals: [H/32, W/32, 8*C], statement: Swin's fourth stage is H/32 × W/32 × 8C.}
  - {<<: [*swin, *swin-shape], id: swin-merging, module: stages.1.downsample.reduction,
     metric: params, equals: 4*C * 2*C, statement: Patch merging maps 4C features to 2C.}
  - <<: [*swin, &swin-windows {kind: property, resolutions: [224, 56x84], tolerance: 1e-9,
         model: {name: swin_tiny, args: {depths: [2], heads: [3]}}}]
    id: swin-cyclic-shift
    statement: >-
      Where M divides h and w and both exceed it, a cyclic shift with a mask gets from
      ceil(h/M)·ceil(w/M) windows what naive shifting gets from (ceil(h/M)+1)(ceil(w/M)+1).
    function: vitbench.properties.swin:cyclic_shift_equals_naive
  - <<: [*swin, *swin-windows]
    id: swin-cyclic-shift-at-any-size
    statement: The same holds where M does not divide the map.
    function: vitbench.properties.swin:cyclic_shift_equals_naive
    resolutions: [256]
    expect: refuted
  - <<: [*swin, *swin-windows]
    id: swin-shift-connects
    statement: Shifted windows carry information across window borders, and unshifted ones do not.
    function: vitbench.properties.swin:only_shifted_windows_cross_borders
  - {<<: [*swin, *swin-windows], id: swin-shift-is-2, function: "vitbench.properties.swin:shift_is",
     keywords: {shift: 2}, expect: refuted, statement: With M = 7 the shift is 2.,
     note: "It is floor(M/2), which is 2 for M = 4 or 5."}
  - {<<: [*swin, *swin-windows], id: swin-shift-is-3, function: "vitbench.properties.swin:shift_is",
     keywords: {shift: 3}, statement: With M = 7 the shift is 3.}
  - {<<: *swin, id: swin-latency-linear, kind: scaling, model: Swin-T, metric: latency, degree: 1,
     resolutions: &timed [224, 224x448, 448, 672, 896], expect: any,
     statement: Swin's measured latency is linear in the pixels.}
  - {<<: *swin, id: swin-memory-linear, kind: scaling, model: Swin-T, metric: activation_memory,
     degree: 1, resolutions: *timed, expect: any,
     statement: Swin's measured activation memory is linear in the pixels.}
  - {<<: *swin, id: swin-overtakes-deit, kind: comparison, model: Swin-T, relation: overtakes,
     than: DeiT-S, metric: latency, resolutions: [224, 448, 672, 896], expect: any,
     statement: Swin-T is slower than DeiT-S at 224 px and overtakes it as images grow.}
  - {<<: *swin, id: swin-always-cheaper-than-deit, kind: comparison, model: Swin-T, than: DeiT-S,
     resolutions: {from: 224, to: 384, step: 16}, expect: refuted,
     statement: Swin-T has fewer MACs than DeiT-S at every size from 224 to 384 px.,
     note: Swin's cost rises in steps as its maps are padded to whole windows.}

  # T2T-ViT
  - <<: [*t2t, &soft-split {kind: formula, model: {name: t2t_vit_7, args: {depth: 1}},
         module: tokens_to_token.split1, metric: tokens, resolutions: [224, 97x131, 160x75],
         over: {k: [3, 4, 7], s: [1, 3], p: [0, 2]}, where: s < k,
         set: {splits: [[k, k - s, p], [3, 2, 1], [3, 2, 1]]}}]
    id: t2t-token-length
    statement: >-
      A soft split of size k, overlap s and padding p makes
      floor((H+2p-k)/(k-s)+1) × floor((W+2p-k)/(k-s)+1) tokens.
    equals: floor((H + 2*p - k) / (k - s) + 1) * floor((W + 2*p - k) / (k - s) + 1)
  - <<: [*t2t, *soft-split]
    id: t2t-token-length-without-floors
    statement: The same formula holds without the floors.
    equals: ((H + 2*p - k) / (k - s) + 1) * ((W + 2*p - k) / (k - s) + 1)
    expect: refuted
  - <<: [*t2t, *soft-split]
    id: t2t-token-length-with-s-as-stride
    statement: The same formula holds with s read as the stride.
    resolutions: [97x131]
    set: {splits: [[k, s, p], [3, 2, 1], [3, 2, 1]]}
    equals: floor((H + 2*p - k) / (k - s) + 1) * floor((W + 2*p - k) / (k - s) + 1)
    expect: refuted
  - {<<: [*t2t, &t2t-224 {kind: formula, model: T2T-ViT-14, resolutions: 224, metric: tokens}],
     id: t2t-first-split, module: tokens_to_token.split1, equals: 3136,
     statement: At 224 px the first soft split makes 3136 tokens.}
  - {<<: [*t2t, *t2t-224], id: t2t-second-split, module: tokens_to_token.split2, equals: 784,
     statement: The second makes 784.}
  - {<<: [*t2t, *t2t-224], id: t2t-third-split, module: tokens_to_token, equals: 196,
     statement: The third makes 196.}
  - <<: *t2t
    id: t2t-narrow-tokenizer-macs
    statement: The tokenizer is kept 32 or 64 wide because its MACs rise steeply with its width.
    kind: comparison
    module: tokens_to_token
    resolutions: 224
    order: &widths
      - {name: t2t_vit_t_14, args: {token_width: 32}, label: width 32}
      - {name: t2t_vit_t_14, args: {token_width: 64}, label: width 64}
      - {name: t2t_vit_t_14, args: {token_width: 384}, label: width 384}
  - {<<: *t2t, id: t2t-narrow-tokenizer-memory, kind: comparison, metric: activation_memory,
     resolutions: 224, order: *widths, expect: any,
     statement: The model's activation memory rises with the tokenizer's width too.}
  - {<<: *t2t, id: t2t-performer-linear, kind: scaling, model: T2T-ViT-14, module: tokens_to_token,
     degree: 1, statement: The performer tokenizer's cost is linear in the pixels.}
  - {<<: *t2t, id: t2t-transformer-quadratic, kind: scaling, model: t2t_vit_t_14,
     module: tokens_to_token, degree: 2, statement: The transformer tokenizer's is quadratic.}
  - {<<: [*t2t, &a-third {kind: comparison, model: T2T-ViT-14, than: ViT-B/16, factor: 0.3333,
          resolutions: 224}],
     id: t2t-fewer-parameters, metric: params,
     statement: T2T-ViT-14 has under a third of ViT-B/16's parameters.}
  - {<<: [*t2t, *a-third], id: t2t-fewer-macs, metric: macs,
     statement: T2T-ViT-14 has under a third of ViT-B/16's MACs.}

  # DeiT
  - {<<: *deit, id: deit-one-more-token, kind: formula, model: deit_small_distilled, module: norm,
     metric: tokens, resolutions: [224, 96x160], equals: H*W / 16^2 + 2,
     statement: Distillation adds one token to ViT's patches and class token.}
  - {<<: *deit, id: deit-one-more-head, kind: formula, model: deit_small_distilled, metric: params,
     resolutions: 224, let: {vit: 22050664, D: 384}, equals: vit + 2*D + (D + 1) * 1000,
     statement: "Its only new parameters are that token, its position and one linear head.",
     note: "22,050,664 is ViT-S/16 as the ViT authors' own test counts it."}
  - {<<: *deit, id: deit-under-one-percent, kind: comparison, model: deit_small_distilled,
     than: DeiT-S, factor: 1.01, statement: Distillation adds under 1% to the MACs.}
  - <<: *deit
    id: deit-losses
    statement: >-
      The hard loss is ½CE(label) + ½CE(teacher's argmax), and the soft loss is (1−λ)CE + λτ²KL,
      with KL from the teacher to the distillation head.
    kind: property
    model: deit_tiny_distilled
    function: vitbench.properties.deit:losses_follow_the_paper
    resolutions: 64
    tolerance: 1e-9

  # ConViT
  - <<: [*convit, &gpsa {kind: property, resolutions: [224, 96x160], tolerance: 1e-9,
         model: {name: convit_tiny, args: {depth: 3}}}]
    id: convit-gaussian
    statement: With v = −α(1, −2Δ₁, −2Δ₂), positional attention is a Gaussian centred on Δ.
    function: vitbench.properties.convit:position_is_gaussian
  - <<: [*convit, *gpsa]
    id: convit-convolution
    statement: With 9 heads and a large α, positional attention is a 3×3 convolution away from the border.
    model: &sharp {name: convit_small, args: {depth: 3, locality: 40}}
    function: vitbench.properties.convit:position_is_a_convolution
  - <<: [*convit, *gpsa]
    id: convit-convolution-4-heads
    statement: With 4 heads as initialised, it is a 2×2 convolution.
    model: {name: convit_tiny, args: {depth: 3, locality: 40}}
    function: vitbench.properties.convit:position_is_a_convolution
    expect: refuted
    note: With 4 or 16 heads the centres start between patches, so each head averages four.
  - {<<: [*convit, *gpsa], id: convit-value-identity, keywords: {projection: value},
     function: "vitbench.properties.convit:starts_as_identity",
     statement: The value projection starts as the identity.}
  - {<<: [*convit, *gpsa], id: convit-key-identity, keywords: {projection: key}, expect: refuted,
     function: "vitbench.properties.convit:starts_as_identity",
     statement: The key projection starts as the identity.}
  - {<<: *convit, id: convit-learned-pairs-quadratic, kind: scaling, metric: params, degree: 2,
     model: {name: "vitbench.properties.convit:with_learned_pairs", label: learned pairs},
     module: blocks.*.attn.score, tokens: patch_embed,
     statement: A learned embedding for each pair of patches grows with the square of the tokens.,
     note: "A table shared by equal offsets, as in Swin and MaxViT, grows only linearly."}
  - {<<: *convit, id: convit-position-constant, kind: scaling, metric: params, degree: 0,
     model: ConViT-Ti, module: blocks.*.attn.score, tokens: patch_embed,
     statement: GPSA's positional parameters do not grow with the tokens.}
  - <<: [*convit, *gpsa]
    id: convit-gate
    statement: >-
      The gate starts at σ(1) = 0.73, goes to pure content as λ → −∞ and to pure position as
      λ → +∞, and every row sums to 1.
    function: vitbench.properties.convit:gate_blends_content_and_position
  - <<: [*convit, *gpsa]
    id: convit-gate-after-softmax
    statement: Added before the softmax, a sharp positional term drowns the content. Gated after it, it does not.
    model: *sharp
    function: vitbench.properties.convit:sharp_position_drowns_content_unless_gated
    tolerance: 1e-6

  # ConvMixer
  - {<<: *convmixer, id: convmixer-keeps-shape, kind: formula, metric: shape, module: blocks.*.*wise,
     model: {name: convmixer_1024_20, args: {width: 64}}, resolutions: [224, 112x168],
     over: {p: [7, 14], k: [8, 9]}, set: {patch: p, kernel: k}, equals: [64, H/p, W/p],
     statement: Every ConvMixer layer keeps the shape h × H/p × W/p.}
  - {<<: *convmixer, id: convmixer-linear, kind: scaling, model: ConvMixer-1024/20, degree: 1,
     statement: ConvMixer's cost is linear in the pixels.}
  - {<<: *convmixer, id: convmixer-parameters-constant, kind: scaling, model: ConvMixer-1024/20,
     metric: params, degree: 0, statement: ConvMixer's parameters do not depend on the resolution.}
  - {<<: [*convmixer, &one-block {kind: property, resolutions: 224,
          model: {name: convmixer_1024_20, args: {depth: 1}}}],
     id: convmixer-depthwise, function: "vitbench.properties.reach:depthwise_keeps_channels",
     statement: The depthwise step never mixes channels.}
  - {<<: [*convmixer, *one-block], id: convmixer-pointwise,
     function: "vitbench.properties.reach:pointwise_keeps_positions",
     statement: The pointwise step never mixes positions.}

  # MLP-Mixer
  - {<<: *mixer, id: mixer-linear, kind: scaling, model: Mixer-B/16, degree: 1,
     statement: "Mixer's cost is linear in the pixels, with the token MLP's width fixed."}
  - {<<: *mixer, id: mixer-parameters-constant, kind: scaling, model: Mixer-B/16, metric: params,
     degree: 0, expect: refuted, statement: Mixer's parameters do not depend on the resolution.,
     note: The token MLP has a weight for every token.}

  # MaxViT
  - {<<: *maxvit, id: maxvit-linear, kind: scaling, model: MaxViT-T (partition 7), degree: 1,
     statement: "MaxViT's cost is linear in the pixels, with the partition fixed."}
  - {<<: *maxvit, id: maxvit-published-linear, kind: scaling, model: MaxViT-T, degree: 1,
     expect: refuted, statement: The published MaxViT models' cost is linear in the pixels.,
     note: "Their partition is side/32, so 16 times the pixels cost 23.7 times the MACs."}
  - <<: [*maxvit, &reach {kind: property, resolutions: 224,
         function: "vitbench.properties.reach:block_and_grid_reach_everything",
         model: {name: maxvit_tiny, args: {depths: [1, 1, 1, 1]}}}]
    id: maxvit-global-reach
    statement: One block attention and one grid attention reach the whole map, where a side is at most partition².
    keywords: {stage: 1}
  - <<: [*maxvit, *reach]
    id: maxvit-global-reach-first-stage
    statement: They do so in the first stage at 224 px too.
    keywords: {stage: 0}
    expect: refuted
    note: Its side is 56, over 7² = 49, so a token sees 49 of the 64 blocks.

  # Across families. published.yaml has the published parameters and MACs.
  - {<<: *swin, id: swin-published-throughput, kind: value, model: Swin-T, metric: throughput,
     resolution: 224, equals: 755, tolerance: 0.1, hardware: V100, expect: any,
     statement: Swin-T runs 755 images a second.,
     note: "The authors used batch 64 without AMP. On a V100, set `batch_sizes: 64` to test it."}
  - {<<: *swin, id: published-throughput-order, kind: comparison, metric: throughput,
     resolutions: 224, order: [deit_base, swin_small, Swin-T, DeiT-S], expect: any,
     statement: "Throughput rises from DeiT-B to Swin-S, Swin-T and DeiT-S, as published for a V100."}
  - {id: fewer-macs-is-faster, kind: comparison, metric: latency, by: macs, resolutions: 224,
     order: [ConViT-Ti, Swin-T, DeiT-S, T2T-ViT-14, MaxViT-T, ConvMixer-1024/20, Mixer-B/16],
     expect: any, statement: A model with fewer MACs is faster.,
     source: "Assumed wherever MACs stand in for speed"}
