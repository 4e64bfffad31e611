format: 1
settings: {hardware: RTX Pro 6000 Max-Q, precision: fp16, cast: autocast, compile: true, channels_last: false}
source: benchmark-infer-amp-nchw-pt291-cu130-pro6000maxq-dynamo.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1557
  models: 1212
  families: 86
  operators: {median: 0.068, percentile_90: 0.234, rank_correlation: 0.992}
  macs_alone: {median: 0.308, percentile_90: 0.96, rank_correlation: 0.932}
  interval: [0.785, 1.196]
  interval_holds: 0.9
seen:
  batch_sizes: [128, 2048]
  usual_batch_size: 2048
  pixels: [11236, 1048576]
  step_seconds: [0.00527, 32.8]
costs:
  launch_seconds: 8.658e-06
  terms:
    attention MACs:
      seconds: 8.543e-15
      factors: {long: 0.981, mask: 1.326, narrow_heads: 1.211, part_heads: 1.167, part_tiles: 1.0}
    attention bytes:
      seconds: 2.436e-13
      factors: {long: 0.966, mask: 1.095, narrow_heads: 1.067, part_heads: 1.026, part_tiles: 0.971}
    batch_norm bytes:
      seconds: 5.391e-13
      factors: {after_product: 0.58, fp32: 1.203, permuted: 1.015, short_rows: 0.944, small_tensor: 0.949,
        strided: 1.001}
    bias bytes:
      seconds: 2.4e-13
      factors: {channels_last: 1.006}
    bmm MACs:
      seconds: 1.35e-14
      factors: {few_columns: 1.023, few_rows: 0.851, odd_width: 1.147, part_tiles: 1.07, short_sum: 1.387}
    bmm bytes:
      seconds: 1.684e-13
      factors: {few_columns: 0.854, few_rows: 1.29, odd_width: 1.021, part_tiles: 1.064, short_sum: 1.632}
    cast bytes:
      seconds: 3.132e-14
      factors: {after_product: 0.99}
    copy bytes:
      seconds: 2.949e-13
      factors: {after_product: 1.713, broadcast: 1.031, fp32: 0.711, gather: 0.954, join: 1.252, pad: 1.143,
        permuted: 0.959, short_runs: 0.867, small_tensor: 1.013, strided: 0.93, unfold: 1.03}
    dense MACs:
      seconds: 7.671e-15
      factors: {channels_last: 1.062, few_columns: 1.003, large_map: 1.072, odd_width: 1.664, over_3x3: 1.176,
        part_tiles: 1.608, short_sum: 1.067, small_map: 1.008, stride: 1.172}
    dense bytes:
      seconds: 5.712e-13
      factors: {channels_last: 1.006, few_columns: 1.133, large_map: 0.98, odd_width: 1.234, over_3x3: 1.02,
        part_tiles: 1.222, short_sum: 1.046, small_map: 1.071, stride: 1.026}
    depthwise MACs:
      seconds: 1.657e-14
      factors: {large_map: 1.0, multiplier: 1.0, odd_width: 1.006, over_3x3: 1.029, over_5x5: 1.028, over_7x7: 1.04,
        small_map: 1.017, stride: 1.001}
    depthwise bytes:
      seconds: 1.126e-12
      factors: {large_map: 0.959, multiplier: 1.007, odd_width: 0.992, over_3x3: 1.233, over_5x5: 1.219,
        over_7x7: 1.29, small_map: 1.074, stride: 0.884}
    depthwise_last MACs:
      seconds: 1.465e-14
      factors: {large_map: 0.998, multiplier: 1.003, odd_width: 1.001, over_3x3: 1.02, over_5x5: 1.015,
        over_7x7: 1.013, small_map: 1.008, stride: 1.005}
    depthwise_last bytes:
      seconds: 3.954e-13
      factors: {large_map: 0.987, multiplier: 1.011, odd_width: 1.002, over_3x3: 1.059, over_5x5: 1.033,
        over_7x7: 1.018, small_map: 0.995, stride: 1.013}
    elementwise bytes:
      seconds: 2.679e-14
      factors: {after_product: 1.005, broadcast: 0.925, fp32: 0.841, permuted: 0.989, short_runs: 0.994,
        small_tensor: 0.976, strided: 0.974, sum: 0.903}
    group_norm bytes:
      seconds: 6.012e-13
      factors: {after_product: 0.74, fp32: 1.047, permuted: 1.154, short_rows: 1.029, small_tensor: 0.977}
    grouped MACs:
      seconds: 1.87e-14
      factors: {large_map: 1.109, many_groups: 1.028, narrow_groups: 0.857, odd_width: 0.912, one_by_one: 1.01,
        small_map: 0.823, stride: 0.931, uneven_groups: 0.726}
    grouped bytes:
      seconds: 1.288e-12
      factors: {large_map: 1.079, many_groups: 0.884, narrow_groups: 1.154, odd_width: 0.934, one_by_one: 1.392,
        small_map: 1.272, stride: 0.904, uneven_groups: 2.475}
    kernel calls:
      seconds: 1.848e-07
      factors: {product: 1.0}
    layer_norm bytes:
      seconds: 1.698e-13
      factors: {after_product: 0.999, fp32: 0.934, permuted: 1.066, short_rows: 0.988, small_tensor: 1.011,
        strided: 0.961}
    layer_norm rows:
      seconds: 5.927e-12
      factors: {}
    linear MACs:
      seconds: 7.331e-15
      factors: {few_columns: 1.029, long_sum: 1.017, no_bias: 0.945, odd_width: 0.978, part_tiles: 1.095,
        short_sum: 0.942}
    linear bytes:
      seconds: 1.143e-12
      factors: {few_columns: 0.85, long_sum: 1.046, no_bias: 1.066, odd_width: 1.393, part_tiles: 1.236,
        short_sum: 1.152}
    pointwise MACs:
      seconds: 8.773e-15
      factors: {channels_last: 1.464, few_columns: 1.197, large_map: 0.826, odd_width: 1.348, part_tiles: 1.322,
        short_sum: 1.247, small_map: 0.878, stride: 0.917}
    pointwise bytes:
      seconds: 4.281e-13
      factors: {channels_last: 0.981, few_columns: 1.155, large_map: 1.401, odd_width: 1.134, part_tiles: 1.384,
        short_sum: 0.992, small_map: 1.251, stride: 0.853}
    pooling bytes:
      seconds: 4.212e-13
      factors: {after_product: 0.996, average: 1.204, fp32: 1.284, permuted: 1.056, small_tensor: 1.025,
        strided: 1.011, window: 1.132}
    reduction bytes:
      seconds: 2.366e-12
      factors: {after_product: 0.591, fp32: 0.32, permuted: 0.717, short_rows: 0.759, small_tensor: 1.257,
        strided: 1.023}
    resize bytes:
      seconds: 6.593e-13
      factors: {after_product: 1.093, few_pixels: 1.129, fp32: 1.056, permuted: 1.0, small_tensor: 1.005,
        strided: 1.093}
    softmax bytes:
      seconds: 3.397e-13
      factors: {after_product: 1.027, fp32: 0.995, permuted: 0.998, short_rows: 0.935, small_tensor: 0.997,
        strided: 1.033}
    softmax rows:
      seconds: 5.817e-12
      factors: {}
    stem MACs:
      seconds: 2.369e-14
      factors: {channels_last: 1.023, few_columns: 1.18, large_map: 1.118, small_map: 1.058, stride: 1.138}
    stem bytes:
      seconds: 2.825e-13
      factors: {channels_last: 1.003, few_columns: 1.029, large_map: 0.961, small_map: 1.002, stride: 0.991}
    weight bytes:
      seconds: 3.567e-13
      factors: {}
