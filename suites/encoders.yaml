name: encoders
description: What today's image encoders cost as pictures grow, and whether windows make that linear.

# Each is built from its settings alone, so nothing is fetched. This needs the extras `hf` and `timm`.
models:
  - {name: "hf:qwen2_vl", label: Qwen2-VL, args: {vision_config: {depth: 32, embed_dim: 1280, hidden_size: 3584}}}
  - name: hf:qwen2_5_vl
    label: Qwen2.5-VL
    args:
      vision_config: &qwen   # the tower of the 7B model
        {depth: 32, hidden_size: 1280, intermediate_size: 3420, num_heads: 16, out_hidden_size: 3584,
         window_size: 112, fullatt_block_indexes: [7, 15, 23, 31]}
  - {name: "hf:siglip2_vision_model", label: SigLIP 2 NaFlex B/16, args: {hidden_size: 768, patch_size: 16}}
  - {name: "timm:vit_base_patch16_clip_224", label: CLIP ViT-B/16}
  - {name: "timm:vit_base_patch16_dinov3", label: DINOv3 ViT-B/16}
  - {name: "timm:convnext_base", label: ConvNeXt-B}
# Multiples of 112, which Qwen's windows and every patch here tile.
resolutions: [224, 448, 672, 896, 1008]
metrics: [macs, predicted_memory]
device: cpu

claims:
  - id: qwen-windows-linear
    statement: Window attention makes the cost of Qwen2.5-VL's encoder linear in the pixels.
    source: Qwen2.5-VL Technical Report, section 2.1.1, as others transcribe it
    kind: scaling
    model: Qwen2.5-VL
    degree: 1
    expect: refuted
    note: Four of its 32 layers attend over the whole image.
  - id: qwen-quadratic
    statement: Its cost is quadratic in the pixels.
    kind: scaling
    model: Qwen2.5-VL
    degree: 2
  - id: qwen-only-windows-linear
    statement: With windows in all 32 layers, it would be linear.
    kind: scaling
    model:
      name: hf:qwen2_5_vl
      label: Qwen2.5-VL with windows alone
      args: {vision_config: {<<: *qwen, fullatt_block_indexes: []}}
    degree: 1
    resolutions: [224, 448, 672, 896]
  - id: qwen-windows-cheaper
    statement: From 448 px up, Qwen2.5-VL's encoder has fewer MACs than Qwen2-VL's, which has no windows.
    kind: comparison
    model: Qwen2.5-VL
    than: Qwen2-VL
    resolutions: [448, 672, 896, 1008]
  - id: fused-attention-memory
    statement: At 1248 px, fused attention alone saves DeiT-Ti the 86.8% of memory that Vim reports saving against DeiT.
    source: Vision Mamba, arXiv 2401.09417, as others transcribe it
    kind: comparison
    metric: predicted_memory
    model: {name: deit_tiny, label: DeiT-Ti fused, attention: sdpa}
    than: {name: deit_tiny, label: DeiT-Ti unfused, attention: math}
    factor: 0.132
    resolutions: 1248
    batch_size: 8
    note: Whether the paper's DeiT was unfused is not confirmed.
