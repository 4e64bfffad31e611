name: segmentation
description: The cost under UPerNet for ADE20K, as Swin's authors published it.

models:
  - {name: swin_tiny, head: upernet, label: Swin-T}
  - {name: swin_small, head: upernet, label: Swin-S}
  - {name: swin_base, head: upernet, label: Swin-B}
  - {name: deit_small, head: upernet, label: DeiT-S}
resolutions: [512, 512x2048]
metrics: [macs]

x-kinds:
  - &params {kind: value, metric: params, resolution: 512, rounded_to: 1e6}
  - &macs {kind: value, metric: macs, resolution: 512x2048, tolerance: 1%}
x-sources:
  - &readme {source: "microsoft/Swin-Transformer README.md, ADE20K table"}
  - &paper {source: "Swin paper (arXiv 2103.14030) Table 3, read in a third-party transcription"}
  - &users {source: "SwinTransformer/Swin-Transformer-Semantic-Segmentation, issue 16"}
x-notes:
  - &with-auxiliary {note: "The figure includes the auxiliary head, which runs only in training."}
  - &with-norms {note: "The table gives the crop, 512x512, and the authors counted at 512x2048. Ours rounds to theirs with 0.4 G added for batch norms, ReLUs and biases, which mmcv's counter charges for."}

claims:
  - {<<: [*params, *readme, *with-auxiliary], id: swin-t-params, model: Swin-T, equals: 60e6,
     statement: Swin-T with UPerNet has 60 M parameters.}
  - {<<: [*macs, *readme, *with-norms], id: swin-t-macs, model: Swin-T, equals: 945e9,
     statement: Swin-T with UPerNet has 945 GMACs at 512x2048.}
  - {<<: [*macs, *users], id: swin-t-macs-512, model: Swin-T, resolution: 512, equals: 236.08e9,
     statement: Swin-T with UPerNet has 236 GMACs at 512x512.,
     note: "Users get this from mmcv's counter. Ours gives 236.10 G without attention's two products (0.86 G), and with batch norms, ReLUs and biases (0.10 G)."}
  - {<<: [*params, *readme, *with-auxiliary], id: swin-s-params, model: Swin-S, equals: 81e6,
     statement: Swin-S with UPerNet has 81 M parameters.}
  - {<<: [*macs, *readme, *with-norms], id: swin-s-macs, model: Swin-S, equals: 1038e9,
     statement: "Swin-S with UPerNet has 1,038 GMACs at 512x2048."}
  - {<<: [*params, *readme, *with-auxiliary], id: swin-b-params, model: Swin-B, equals: 121e6,
     statement: Swin-B with UPerNet has 121 M parameters.}
  - {<<: [*macs, *readme, *with-norms], id: swin-b-macs, model: Swin-B, equals: 1188e9,
     statement: "Swin-B with UPerNet has 1,188 GMACs at 512x2048."}
  - {<<: [*params, *paper], id: deit-s-params, model: DeiT-S, without: pyramid, equals: 52e6,
     statement: DeiT-S with UPerNet has 52 M parameters.,
     note: "It fits only without the pyramid's transposed convolutions, which add 1.8 M."}
  - {<<: [*macs, *paper], id: deit-s-macs, model: DeiT-S, without: pyramid, equals: 1099e9,
     statement: "DeiT-S with UPerNet has 1,099 GMACs at 512x2048.",
     note: "It fits only without the pyramid's transposed convolutions, which add 14.5 G."}
  - {id: swin-leads-with-a-head, kind: comparison, model: Swin-T, relation: overtakes, than: DeiT-S,
     resolutions: {from: 128, to: 512, step: 32},
     statement: "Under UPerNet, Swin-T becomes cheaper than DeiT-S as images grow."}
