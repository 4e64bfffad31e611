name: published
description: The parameters and GMACs that were published, each checked to the digits printed or to 2%.

models: [vit_base_patch16, deit_small, mixer_b16, swin_tiny, t2t_vit_14, convit_small,
         convmixer_1024_20, maxvit_tiny]
metrics: [macs, fvcore]

x-kinds:
  - &params {kind: value, metric: params, tolerance: 0.02}
  - &macs {kind: value, metric: macs, tolerance: 0.02}
x-sources:
  - &s1 {source: "ViT paper (arXiv 2010.11929) Table 1, read in a third-party transcription"}
  - &s2 {source: "google-research/vision_transformer@c6de1e5 vit_jax/models_test.py"}
  - &s3 {source: "Swin paper (arXiv 2103.14030) Table 1, read in a third-party transcription"}
  - &s4 {source: "facebookresearch/deit@7e160fe README_deit.md"}
  - &s5 {source: "ConViT paper (arXiv 2103.10697) Table 1, read in a third-party transcription"}
  - &s6 {source: "MLP-Mixer paper (arXiv 2105.01601) Tables 1 and 3, read in a third-party transcription"}
  - &s7 {source: "microsoft/Swin-Transformer@f82860b README.md"}
  - &s8 {source: "yitu-opensource/T2T-ViT@0f63dc9 README.md"}
  - &s9 {source: "open-mmlab/mmpretrain@09c4815 configs/convmixer/README.md"}
  - &s10 {source: "google-research/maxvit@70a4707 README.md"}
  - &s11 {source: "MaxViT paper (arXiv 2204.01697) Table 2, read in a third-party transcription"}

claims:
  - {<<: [*params, *s1], id: vit_base_patch16-224-params-86, model: vit_base_patch16, resolution: 224,
     equals: 86e6, rounded_to: 1e6, statement: vit_base_patch16 at 224 px has 86 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s1], id: vit_large_patch16-224-params-307, model: vit_large_patch16, resolution: 224,
     equals: 307e6, rounded_to: 1e6, statement: vit_large_patch16 at 224 px has 307 M parameters.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s1], id: vit_huge_patch14-224-params-632, model: vit_huge_patch14, resolution: 224,
     equals: 632e6, rounded_to: 1e6, statement: vit_huge_patch14 at 224 px has 632 M parameters.}
  - {<<: [*params, *s2], id: vit_tiny_patch16-224-params-5.717416, model: vit_tiny_patch16, resolution: 224,
     equals: 5.717416e6, rounded_to: 1e0, tolerance: 0, statement: vit_tiny_patch16 at 224 px has 5.717416 M parameters.}
  - {<<: [*params, *s2], id: vit_small_patch16-224-params-22.050664, model: vit_small_patch16, resolution: 224,
     equals: 22.050664e6, rounded_to: 1e0, tolerance: 0, statement: vit_small_patch16 at 224 px has 22.050664 M parameters.}
  - {<<: [*params, *s2], id: vit_base_patch16-224-params-86.567656, model: vit_base_patch16, resolution: 224,
     equals: 86.567656e6, rounded_to: 1e0, tolerance: 0, statement: vit_base_patch16 at 224 px has 86.567656 M parameters.}
  - {<<: [*params, *s2], id: vit_base_patch32-224-params-88.224232, model: vit_base_patch32, resolution: 224,
     equals: 88.224232e6, rounded_to: 1e0, tolerance: 0, statement: vit_base_patch32 at 224 px has 88.224232 M parameters.}
  - {<<: [*params, *s2], id: vit_large_patch16-224-params-304.326632, model: vit_large_patch16, resolution: 224,
     equals: 304.326632e6, rounded_to: 1e0, tolerance: 0, statement: vit_large_patch16 at 224 px has 304.326632 M parameters.}
  - {<<: [*params, *s2], id: vit_huge_patch14-224-params-632.045800, model: vit_huge_patch14, resolution: 224,
     equals: 632.045800e6, rounded_to: 1e0, tolerance: 0, statement: vit_huge_patch14 at 224 px has 632.045800 M parameters.}
  - {<<: [*params, *s2], id: mixer_b16-224-params-59.880472, model: mixer_b16, resolution: 224,
     equals: 59.880472e6, rounded_to: 1e0, tolerance: 0, statement: mixer_b16 at 224 px has 59.880472 M parameters.}
  - {<<: [*params, *s2], id: mixer_b32-224-params-60.293428, model: mixer_b32, resolution: 224,
     equals: 60.293428e6, rounded_to: 1e0, tolerance: 0, statement: mixer_b32 at 224 px has 60.293428 M parameters.}
  - {<<: [*params, *s2], id: mixer_l16-224-params-208.196168, model: mixer_l16, resolution: 224,
     equals: 208.196168e6, rounded_to: 1e0, tolerance: 0, statement: mixer_l16 at 224 px has 208.196168 M parameters.}
  - {<<: [*params, *s3], id: vit_base_patch16-384-params-86, model: vit_base_patch16, resolution: 384,
     equals: 86e6, rounded_to: 1e6, statement: vit_base_patch16 at 384 px has 86 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*macs, *s3], id: vit_base_patch16-384-macs-55.4, model: vit_base_patch16, resolution: 384,
     equals: 55.4e9, rounded_to: 1e8, statement: vit_base_patch16 at 384 px has 55.4 GMACs.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s3], id: vit_large_patch16-384-params-307, model: vit_large_patch16, resolution: 384,
     equals: 307e6, rounded_to: 1e6, statement: vit_large_patch16 at 384 px has 307 M parameters.,
     note: "The cause of the difference is not known."}
  - {<<: [*macs, *s3], id: vit_large_patch16-384-macs-190.7, model: vit_large_patch16, resolution: 384,
     equals: 190.7e9, rounded_to: 1e8, statement: vit_large_patch16 at 384 px has 190.7 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s4], id: deit_tiny-224-params-5, model: deit_tiny, resolution: 224,
     equals: 5e6, rounded_to: 1e6, expect: refuted, statement: deit_tiny at 224 px has 5 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s4], id: deit_small-224-params-22, model: deit_small, resolution: 224,
     equals: 22e6, rounded_to: 1e6, statement: deit_small at 224 px has 22 M parameters.}
  - {<<: [*params, *s4], id: deit_base-224-params-86, model: deit_base, resolution: 224,
     equals: 86e6, rounded_to: 1e6, statement: deit_base at 224 px has 86 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s4], id: deit_tiny_distilled-224-params-6, model: deit_tiny_distilled, resolution: 224,
     equals: 6e6, rounded_to: 1e6, statement: deit_tiny_distilled at 224 px has 6 M parameters.}
  - {<<: [*params, *s4], id: deit_small_distilled-224-params-22, model: deit_small_distilled, resolution: 224,
     equals: 22e6, rounded_to: 1e6, statement: deit_small_distilled at 224 px has 22 M parameters.}
  - {<<: [*params, *s4], id: deit_base_distilled-224-params-87, model: deit_base_distilled, resolution: 224,
     equals: 87e6, rounded_to: 1e6, statement: deit_base_distilled at 224 px has 87 M parameters.}
  - {<<: [*params, *s4], id: deit_base-384-params-87, model: deit_base, resolution: 384,
     equals: 87e6, rounded_to: 1e6, statement: deit_base at 384 px has 87 M parameters.}
  - {<<: [*params, *s4], id: deit_base_distilled-384-params-88, model: deit_base_distilled, resolution: 384,
     equals: 88e6, rounded_to: 1e6, statement: deit_base_distilled at 384 px has 88 M parameters.}
  - {<<: [*macs, *s3], id: deit_small-224-macs-4.6, model: deit_small, resolution: 224,
     equals: 4.6e9, rounded_to: 1e8, statement: deit_small at 224 px has 4.6 GMACs.}
  - {<<: [*macs, *s3], id: deit_base-224-macs-17.5, model: deit_base, resolution: 224,
     equals: 17.5e9, rounded_to: 1e8, statement: deit_base at 224 px has 17.5 GMACs.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s3], id: deit_base-384-params-86, model: deit_base, resolution: 384,
     equals: 86e6, rounded_to: 1e6, statement: deit_base at 384 px has 86 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*macs, *s3], id: deit_base-384-macs-55.4, model: deit_base, resolution: 384,
     equals: 55.4e9, rounded_to: 1e8, statement: deit_base at 384 px has 55.4 GMACs.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s5], id: deit_tiny-224-params-6, model: deit_tiny, resolution: 224,
     equals: 6e6, rounded_to: 1e6, statement: deit_tiny at 224 px has 6 M parameters.}
  - {<<: [*macs, *s5], id: deit_tiny-224-macs-1, model: deit_tiny, resolution: 224,
     equals: 1e9, rounded_to: 1e9, statement: deit_tiny at 224 px has 1 GMACs.}
  - {<<: [*macs, *s5], id: deit_small-224-macs-4.3, model: deit_small, resolution: 224,
     equals: 4.3e9, rounded_to: 1e8, expect: refuted, statement: deit_small at 224 px has 4.3 GMACs.,
     note: "The figure fits leaving the two attention products out."}
  - {<<: [*macs, *s5], id: deit_base-224-macs-17, model: deit_base, resolution: 224,
     equals: 17e9, rounded_to: 1e9, expect: refuted, statement: deit_base at 224 px has 17 GMACs.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s6], id: mixer_s32-224-params-19, model: mixer_s32, resolution: 224,
     equals: 19e6, rounded_to: 1e6, without: head, statement: mixer_s32 at 224 px has 19 M parameters.,
     note: "The paper leaves the classifier head out."}
  - {<<: [*params, *s6], id: mixer_s16-224-params-18, model: mixer_s16, resolution: 224,
     equals: 18e6, rounded_to: 1e6, without: head, statement: mixer_s16 at 224 px has 18 M parameters.,
     note: "The paper leaves the classifier head out."}
  - {<<: [*params, *s6], id: mixer_b32-224-params-60, model: mixer_b32, resolution: 224,
     equals: 60e6, rounded_to: 1e6, without: head, statement: mixer_b32 at 224 px has 60 M parameters.,
     note: "The paper leaves the classifier head out."}
  - {<<: [*params, *s6], id: mixer_b16-224-params-59, model: mixer_b16, resolution: 224,
     equals: 59e6, rounded_to: 1e6, without: head, statement: mixer_b16 at 224 px has 59 M parameters.,
     note: "The paper leaves the classifier head out."}
  - {<<: [*params, *s6], id: mixer_l32-224-params-206, model: mixer_l32, resolution: 224,
     equals: 206e6, rounded_to: 1e6, without: head, statement: mixer_l32 at 224 px has 206 M parameters.,
     note: "The paper leaves the classifier head out."}
  - {<<: [*params, *s6], id: mixer_l16-224-params-207, model: mixer_l16, resolution: 224,
     equals: 207e6, rounded_to: 1e6, without: head, statement: mixer_l16 at 224 px has 207 M parameters.,
     note: "The paper leaves the classifier head out."}
  - {<<: [*params, *s7], id: swin_tiny-224-params-28, model: swin_tiny, resolution: 224,
     equals: 28e6, rounded_to: 1e6, statement: swin_tiny at 224 px has 28 M parameters.}
  - {<<: [*macs, *s7], id: swin_tiny-224-macs-4.5, model: swin_tiny, resolution: 224,
     equals: 4.5e9, rounded_to: 1e8, statement: swin_tiny at 224 px has 4.5 GMACs.}
  - {<<: [*params, *s7], id: swin_small-224-params-50, model: swin_small, resolution: 224,
     equals: 50e6, rounded_to: 1e6, statement: swin_small at 224 px has 50 M parameters.}
  - {<<: [*macs, *s7], id: swin_small-224-macs-8.7, model: swin_small, resolution: 224,
     equals: 8.7e9, rounded_to: 1e8, statement: swin_small at 224 px has 8.7 GMACs.}
  - {<<: [*params, *s7], id: swin_base-224-params-88, model: swin_base, resolution: 224,
     equals: 88e6, rounded_to: 1e6, statement: swin_base at 224 px has 88 M parameters.}
  - {<<: [*macs, *s7], id: swin_base-224-macs-15.4, model: swin_base, resolution: 224,
     equals: 15.4e9, rounded_to: 1e8, statement: swin_base at 224 px has 15.4 GMACs.}
  - {<<: [*params, *s7], id: swin_base_window12-384-params-88, model: swin_base_window12, resolution: 384,
     equals: 88e6, rounded_to: 1e6, statement: swin_base_window12 at 384 px has 88 M parameters.}
  - {<<: [*macs, *s7], id: swin_base_window12-384-macs-47.1, model: swin_base_window12, resolution: 384,
     equals: 47.1e9, rounded_to: 1e8, statement: swin_base_window12 at 384 px has 47.1 GMACs.}
  - {<<: [*params, *s7], id: swin_large-224-params-197, model: swin_large, resolution: 224,
     equals: 197e6, rounded_to: 1e6, statement: swin_large at 224 px has 197 M parameters.}
  - {<<: [*macs, *s7], id: swin_large-224-macs-34.5, model: swin_large, resolution: 224,
     equals: 34.5e9, rounded_to: 1e8, statement: swin_large at 224 px has 34.5 GMACs.}
  - {<<: [*params, *s7], id: swin_large_window12-384-params-197, model: swin_large_window12, resolution: 384,
     equals: 197e6, rounded_to: 1e6, statement: swin_large_window12 at 384 px has 197 M parameters.}
  - {<<: [*macs, *s7], id: swin_large_window12-384-macs-103.9, model: swin_large_window12, resolution: 384,
     equals: 103.9e9, rounded_to: 1e8, statement: swin_large_window12 at 384 px has 103.9 GMACs.}
  - {<<: [*params, *s3], id: swin_tiny-224-params-29, model: swin_tiny, resolution: 224,
     equals: 29e6, rounded_to: 1e6, expect: refuted, statement: swin_tiny at 224 px has 29 M parameters.,
     note: "The paper has 29, and the authors' README 28."}
  - {<<: [*macs, *s3], id: swin_base_window12-384-macs-47.0, model: swin_base_window12, resolution: 384,
     equals: 47.0e9, rounded_to: 1e8, statement: swin_base_window12 at 384 px has 47.0 GMACs.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*params, *s8], id: t2t_vit_7-224-params-4.3, model: t2t_vit_7, resolution: 224,
     equals: 4.3e6, rounded_to: 1e5, statement: t2t_vit_7 at 224 px has 4.3 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_7-224-macs-1.1, model: t2t_vit_7, resolution: 224,
     equals: 1.1e9, rounded_to: 1e8, statement: t2t_vit_7 at 224 px has 1.1 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_10-224-params-5.9, model: t2t_vit_10, resolution: 224,
     equals: 5.9e6, rounded_to: 1e5, statement: t2t_vit_10 at 224 px has 5.9 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_10-224-macs-1.5, model: t2t_vit_10, resolution: 224,
     equals: 1.5e9, rounded_to: 1e8, statement: t2t_vit_10 at 224 px has 1.5 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_12-224-params-6.9, model: t2t_vit_12, resolution: 224,
     equals: 6.9e6, rounded_to: 1e5, statement: t2t_vit_12 at 224 px has 6.9 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_12-224-macs-1.8, model: t2t_vit_12, resolution: 224,
     equals: 1.8e9, rounded_to: 1e8, statement: t2t_vit_12 at 224 px has 1.8 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_14-224-params-21.5, model: t2t_vit_14, resolution: 224,
     equals: 21.5e6, rounded_to: 1e5, statement: t2t_vit_14 at 224 px has 21.5 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_14-224-macs-4.8, model: t2t_vit_14, resolution: 224,
     equals: 4.8e9, rounded_to: 1e8, statement: t2t_vit_14 at 224 px has 4.8 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_19-224-params-39.2, model: t2t_vit_19, resolution: 224,
     equals: 39.2e6, rounded_to: 1e5, statement: t2t_vit_19 at 224 px has 39.2 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_19-224-macs-8.5, model: t2t_vit_19, resolution: 224,
     equals: 8.5e9, rounded_to: 1e8, statement: t2t_vit_19 at 224 px has 8.5 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_24-224-params-64.1, model: t2t_vit_24, resolution: 224,
     equals: 64.1e6, rounded_to: 1e5, statement: t2t_vit_24 at 224 px has 64.1 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_24-224-macs-13.8, model: t2t_vit_24, resolution: 224,
     equals: 13.8e9, rounded_to: 1e8, statement: t2t_vit_24 at 224 px has 13.8 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s8], id: t2t_vit_14-384-params-21.7, model: t2t_vit_14, resolution: 384,
     equals: 21.7e6, rounded_to: 1e5, statement: t2t_vit_14 at 384 px has 21.7 M parameters.}
  - {<<: [*params, *s8], id: t2t_vit_t_14-224-params-21.5, model: t2t_vit_t_14, resolution: 224,
     equals: 21.5e6, rounded_to: 1e5, statement: t2t_vit_t_14 at 224 px has 21.5 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_t_14-224-macs-6.1, model: t2t_vit_t_14, resolution: 224,
     equals: 6.1e9, rounded_to: 1e8, statement: t2t_vit_t_14 at 224 px has 6.1 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_t_19-224-params-39.2, model: t2t_vit_t_19, resolution: 224,
     equals: 39.2e6, rounded_to: 1e5, statement: t2t_vit_t_19 at 224 px has 39.2 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_t_19-224-macs-9.8, model: t2t_vit_t_19, resolution: 224,
     equals: 9.8e9, rounded_to: 1e8, statement: t2t_vit_t_19 at 224 px has 9.8 GMACs.}
  - {<<: [*params, *s8], id: t2t_vit_t_24-224-params-64.1, model: t2t_vit_t_24, resolution: 224,
     equals: 64.1e6, rounded_to: 1e5, statement: t2t_vit_t_24 at 224 px has 64.1 M parameters.}
  - {<<: [*macs, *s8], id: t2t_vit_t_24-224-macs-15.0, model: t2t_vit_t_24, resolution: 224,
     equals: 15.0e9, rounded_to: 1e8, statement: t2t_vit_t_24 at 224 px has 15.0 GMACs.}
  - {<<: [*params, *s5], id: convit_tiny-224-params-6, model: convit_tiny, resolution: 224,
     equals: 6e6, rounded_to: 1e6, statement: convit_tiny at 224 px has 6 M parameters.}
  - {<<: [*macs, *s5], id: convit_tiny-224-macs-1, model: convit_tiny, resolution: 224,
     equals: 1e9, rounded_to: 1e9, statement: convit_tiny at 224 px has 1 GMACs.}
  - {<<: [*params, *s5], id: convit_small-224-params-27, model: convit_small, resolution: 224,
     equals: 27e6, rounded_to: 1e6, expect: refuted, statement: convit_small at 224 px has 27 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*macs, *s5], id: convit_small-224-macs-5.4, model: convit_small, resolution: 224,
     equals: 5.4e9, rounded_to: 1e8, expect: refuted, statement: convit_small at 224 px has 5.4 GMACs.,
     note: "The figure fits leaving the two attention products out."}
  - {<<: [*params, *s5], id: convit_base-224-params-86, model: convit_base, resolution: 224,
     equals: 86e6, rounded_to: 1e6, statement: convit_base at 224 px has 86 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*macs, *s5], id: convit_base-224-macs-17, model: convit_base, resolution: 224,
     equals: 17e9, rounded_to: 1e9, statement: convit_base at 224 px has 17 GMACs.}
  - {<<: [*params, *s9], id: convmixer_768_32-224-params-21.11, model: convmixer_768_32, resolution: 224,
     equals: 21.11e6, rounded_to: 1e4, statement: convmixer_768_32 at 224 px has 21.11 M parameters.}
  - {<<: [*macs, *s9], id: convmixer_768_32-224-macs-19.62, model: convmixer_768_32, resolution: 224,
     equals: 19.62e9, rounded_to: 1e7, expect: refuted, statement: convmixer_768_32 at 224 px has 19.62 GMACs.,
     note: "This is a third party's fvcore figure, which skips the depthwise convolutions."}
  - {<<: [*params, *s9], id: convmixer_1024_20-224-params-24.38, model: convmixer_1024_20, resolution: 224,
     equals: 24.38e6, rounded_to: 1e4, statement: convmixer_1024_20 at 224 px has 24.38 M parameters.}
  - {<<: [*macs, *s9], id: convmixer_1024_20-224-macs-5.55, model: convmixer_1024_20, resolution: 224,
     equals: 5.55e9, rounded_to: 1e7, expect: refuted, statement: convmixer_1024_20 at 224 px has 5.55 GMACs.,
     note: "This is a third party's fvcore figure, which skips the depthwise convolutions."}
  - {<<: [*params, *s9], id: convmixer_1536_20-224-params-51.63, model: convmixer_1536_20, resolution: 224,
     equals: 51.63e6, rounded_to: 1e4, statement: convmixer_1536_20 at 224 px has 51.63 M parameters.}
  - {<<: [*macs, *s9], id: convmixer_1536_20-224-macs-48.71, model: convmixer_1536_20, resolution: 224,
     equals: 48.71e9, rounded_to: 1e7, expect: refuted, statement: convmixer_1536_20 at 224 px has 48.71 GMACs.,
     note: "This is a third party's fvcore figure, which skips the depthwise convolutions."}
  - {<<: [*params, *s10], id: maxvit_tiny-224-params-31, model: maxvit_tiny, resolution: 224,
     equals: 31e6, rounded_to: 1e6, statement: maxvit_tiny at 224 px has 31 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_tiny-224-macs-5.6, model: maxvit_tiny, resolution: 224,
     equals: 5.6e9, rounded_to: 1e8, statement: maxvit_tiny at 224 px has 5.6 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_tiny-384-params-31, model: maxvit_tiny, resolution: 384,
     equals: 31e6, rounded_to: 1e6, statement: maxvit_tiny at 384 px has 31 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_tiny-384-macs-17.7, model: maxvit_tiny, resolution: 384,
     equals: 17.7e9, rounded_to: 1e8, expect: refuted, statement: maxvit_tiny at 384 px has 17.7 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_tiny-512-params-31, model: maxvit_tiny, resolution: 512,
     equals: 31e6, rounded_to: 1e6, statement: maxvit_tiny at 512 px has 31 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_tiny-512-macs-33.7, model: maxvit_tiny, resolution: 512,
     equals: 33.7e9, rounded_to: 1e8, expect: refuted, statement: maxvit_tiny at 512 px has 33.7 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_small-224-params-69, model: maxvit_small, resolution: 224,
     equals: 69e6, rounded_to: 1e6, statement: maxvit_small at 224 px has 69 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_small-224-macs-11.7, model: maxvit_small, resolution: 224,
     equals: 11.7e9, rounded_to: 1e8, statement: maxvit_small at 224 px has 11.7 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_small-384-params-69, model: maxvit_small, resolution: 384,
     equals: 69e6, rounded_to: 1e6, statement: maxvit_small at 384 px has 69 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_small-384-macs-36.1, model: maxvit_small, resolution: 384,
     equals: 36.1e9, rounded_to: 1e8, statement: maxvit_small at 384 px has 36.1 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_small-512-params-69, model: maxvit_small, resolution: 512,
     equals: 69e6, rounded_to: 1e6, statement: maxvit_small at 512 px has 69 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_small-512-macs-67.6, model: maxvit_small, resolution: 512,
     equals: 67.6e9, rounded_to: 1e8, statement: maxvit_small at 512 px has 67.6 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_base-224-params-119, model: maxvit_base, resolution: 224,
     equals: 119e6, rounded_to: 1e6, statement: maxvit_base at 224 px has 119 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_base-224-macs-24.2, model: maxvit_base, resolution: 224,
     equals: 24.2e9, rounded_to: 1e8, statement: maxvit_base at 224 px has 24.2 GMACs.,
     note: "The paper has 23.4 and the authors' README 24.2. The cause is not known."}
  - {<<: [*params, *s10], id: maxvit_base-384-params-119, model: maxvit_base, resolution: 384,
     equals: 119e6, rounded_to: 1e6, statement: maxvit_base at 384 px has 119 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*macs, *s10], id: maxvit_base-384-macs-74.2, model: maxvit_base, resolution: 384,
     equals: 74.2e9, rounded_to: 1e8, statement: maxvit_base at 384 px has 74.2 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_base-512-params-119, model: maxvit_base, resolution: 512,
     equals: 119e6, rounded_to: 1e6, statement: maxvit_base at 512 px has 119 M parameters.,
     note: "The figure fits truncating, not rounding."}
  - {<<: [*macs, *s10], id: maxvit_base-512-macs-138.5, model: maxvit_base, resolution: 512,
     equals: 138.5e9, rounded_to: 1e8, statement: maxvit_base at 512 px has 138.5 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_large-224-params-212, model: maxvit_large, resolution: 224,
     equals: 212e6, rounded_to: 1e6, statement: maxvit_large at 224 px has 212 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_large-224-macs-43.9, model: maxvit_large, resolution: 224,
     equals: 43.9e9, rounded_to: 1e8, statement: maxvit_large at 224 px has 43.9 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_large-384-params-212, model: maxvit_large, resolution: 384,
     equals: 212e6, rounded_to: 1e6, statement: maxvit_large at 384 px has 212 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_large-384-macs-133.1, model: maxvit_large, resolution: 384,
     equals: 133.1e9, rounded_to: 1e8, statement: maxvit_large at 384 px has 133.1 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s10], id: maxvit_large-512-params-212, model: maxvit_large, resolution: 512,
     equals: 212e6, rounded_to: 1e6, statement: maxvit_large at 512 px has 212 M parameters.}
  - {<<: [*macs, *s10], id: maxvit_large-512-macs-245.4, model: maxvit_large, resolution: 512,
     equals: 245.4e9, rounded_to: 1e8, statement: maxvit_large at 512 px has 245.4 GMACs.,
     note: "The cause of the difference is not known."}
  - {<<: [*params, *s11], id: maxvit_base-224-params-120, model: maxvit_base, resolution: 224,
     equals: 120e6, rounded_to: 1e6, statement: maxvit_base at 224 px has 120 M parameters.,
     note: "The cause of the difference is not known."}
  - {<<: [*macs, *s11], id: maxvit_base-224-macs-23.4, model: maxvit_base, resolution: 224,
     equals: 23.4e9, rounded_to: 1e8, expect: refuted, statement: maxvit_base at 224 px has 23.4 GMACs.,
     note: "The paper has 23.4 and the authors' README 24.2. The cause is not known."}
  - {<<: [*params, *s11], id: maxvit_base-384-params-120, model: maxvit_base, resolution: 384,
     equals: 120e6, rounded_to: 1e6, statement: maxvit_base at 384 px has 120 M parameters.}
  - {<<: [*params, *s11], id: maxvit_base-512-params-120, model: maxvit_base, resolution: 512,
     equals: 120e6, rounded_to: 1e6, statement: maxvit_base at 512 px has 120 M parameters.}
