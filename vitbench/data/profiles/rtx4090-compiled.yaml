format: 1
settings: {hardware: RTX 4090, precision: fp16, cast: autocast, compile: true, channels_last: false}
source: benchmark-infer-amp-nchw-pt291-cu128-4090-dynamo.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1554
  models: 1210
  families: 86
  operators: {median: 0.06, percentile_90: 0.218, rank_correlation: 0.993}
  macs_alone: {median: 0.305, percentile_90: 0.995, rank_correlation: 0.929}
  interval: [0.778, 1.188]
  interval_holds: 0.877
seen:
  batch_sizes: [96, 1024]
  usual_batch_size: 1024
  pixels: [11236, 1048576]
  step_seconds: [0.00342, 8.16]
costs:
  launch_seconds: 7.603e-06
  terms:
    attention MACs:
      seconds: 1.039e-14
      factors: {long: 1.025, mask: 1.084, narrow_heads: 1.146, part_heads: 1.124, part_tiles: 0.992}
    attention bytes:
      seconds: 6.477e-13
      factors: {long: 0.962, mask: 1.104, narrow_heads: 1.166, part_heads: 1.045, part_tiles: 1.018}
    batch_norm bytes:
      seconds: 9.891e-13
      factors: {after_product: 0.545, fp32: 1.186, permuted: 1.003, short_rows: 0.96, small_tensor: 0.929,
        strided: 1.001}
    bias bytes:
      seconds: 3.606e-13
      factors: {channels_last: 0.971}
    bmm MACs:
      seconds: 1.442e-14
      factors: {few_columns: 0.968, few_rows: 0.955, odd_width: 1.019, part_tiles: 0.981, short_sum: 0.997}
    bmm bytes:
      seconds: 1.493e-12
      factors: {few_columns: 1.037, few_rows: 1.188, odd_width: 0.955, part_tiles: 0.922, short_sum: 1.02}
    cast bytes:
      seconds: 4.585e-14
      factors: {after_product: 0.983}
    copy bytes:
      seconds: 3.418e-13
      factors: {after_product: 1.362, broadcast: 1.046, fp32: 0.788, gather: 0.956, join: 1.231, pad: 1.041,
        permuted: 1.026, short_runs: 0.914, small_tensor: 1.018, strided: 0.85, unfold: 1.042}
    dense MACs:
      seconds: 1.087e-14
      factors: {channels_last: 1.061, few_columns: 0.947, large_map: 1.096, odd_width: 1.446, over_3x3: 1.151,
        part_tiles: 1.409, short_sum: 0.994, small_map: 1.022, stride: 1.058}
    dense bytes:
      seconds: 1.029e-12
      factors: {channels_last: 1.035, few_columns: 1.135, large_map: 0.952, odd_width: 1.148, over_3x3: 1.015,
        part_tiles: 1.171, short_sum: 1.056, small_map: 1.099, stride: 1.035}
    depthwise MACs:
      seconds: 1.516e-14
      factors: {large_map: 0.995, multiplier: 1.0, odd_width: 1.003, over_3x3: 1.007, over_5x5: 0.998,
        over_7x7: 1.025, small_map: 1.007, stride: 1.002}
    depthwise bytes:
      seconds: 1.687e-12
      factors: {large_map: 1.046, multiplier: 1.008, odd_width: 0.956, over_3x3: 1.19, over_5x5: 0.947,
        over_7x7: 1.221, small_map: 1.088, stride: 0.926}
    depthwise_last MACs:
      seconds: 1.442e-14
      factors: {large_map: 0.997, multiplier: 1.002, odd_width: 1.001, over_3x3: 1.002, over_5x5: 0.998,
        over_7x7: 1.009, small_map: 1.0, stride: 1.003}
    depthwise_last bytes:
      seconds: 8.212e-13
      factors: {large_map: 1.018, multiplier: 1.014, odd_width: 1.003, over_3x3: 1.027, over_5x5: 0.989,
        over_7x7: 1.028, small_map: 0.999, stride: 1.039}
    elementwise bytes:
      seconds: 3.929e-14
      factors: {after_product: 0.996, broadcast: 0.915, fp32: 0.838, permuted: 0.996, short_runs: 0.993,
        small_tensor: 0.968, strided: 0.988, sum: 0.891}
    group_norm bytes:
      seconds: 1.079e-12
      factors: {after_product: 0.681, fp32: 1.053, permuted: 1.172, short_rows: 1.035, small_tensor: 0.979}
    grouped MACs:
      seconds: 2.054e-14
      factors: {large_map: 0.997, many_groups: 0.964, narrow_groups: 0.917, odd_width: 0.941, one_by_one: 1.015,
        small_map: 0.969, stride: 0.953, uneven_groups: 0.93}
    grouped bytes:
      seconds: 1.692e-12
      factors: {large_map: 1.045, many_groups: 0.885, narrow_groups: 1.129, odd_width: 0.979, one_by_one: 1.214,
        small_map: 1.149, stride: 0.969, uneven_groups: 2.143}
    kernel calls:
      seconds: 8.316e-08
      factors: {product: 1.0}
    layer_norm bytes:
      seconds: 2.509e-13
      factors: {after_product: 0.969, fp32: 0.926, permuted: 1.082, short_rows: 1.027, small_tensor: 1.006,
        strided: 0.967}
    layer_norm rows:
      seconds: 1.024e-11
      factors: {}
    linear MACs:
      seconds: 1.054e-14
      factors: {few_columns: 1.145, long_sum: 1.045, no_bias: 0.989, odd_width: 0.987, part_tiles: 1.059,
        short_sum: 0.9}
    linear bytes:
      seconds: 1.523e-12
      factors: {few_columns: 1.095, long_sum: 0.978, no_bias: 1.004, odd_width: 1.368, part_tiles: 1.244,
        short_sum: 1.089}
    pointwise MACs:
      seconds: 1.186e-14
      factors: {channels_last: 1.328, few_columns: 1.343, large_map: 0.871, odd_width: 1.311, part_tiles: 1.217,
        short_sum: 1.277, small_map: 0.916, stride: 0.9}
    pointwise bytes:
      seconds: 6.42e-13
      factors: {channels_last: 0.988, few_columns: 1.038, large_map: 1.19, odd_width: 1.167, part_tiles: 1.29,
        short_sum: 1.107, small_map: 1.282, stride: 0.826}
    pooling bytes:
      seconds: 6.724e-13
      factors: {after_product: 1.015, average: 1.258, fp32: 1.188, permuted: 1.088, small_tensor: 1.026,
        strided: 1.013, window: 1.05}
    reduction bytes:
      seconds: 4.044e-12
      factors: {after_product: 0.555, fp32: 0.288, permuted: 0.703, short_rows: 0.794, small_tensor: 1.285,
        strided: 1.005}
    resize bytes:
      seconds: 9.346e-13
      factors: {after_product: 1.101, few_pixels: 1.154, fp32: 1.039, permuted: 1.0, small_tensor: 0.999,
        strided: 1.101}
    softmax bytes:
      seconds: 2.849e-13
      factors: {after_product: 1.021, fp32: 0.934, permuted: 1.035, short_rows: 0.967, small_tensor: 1.0,
        strided: 1.024}
    softmax rows:
      seconds: 9.584e-12
      factors: {}
    stem MACs:
      seconds: 2.418e-14
      factors: {channels_last: 1.016, few_columns: 1.142, large_map: 1.046, small_map: 1.064, stride: 1.138}
    stem bytes:
      seconds: 4.977e-13
      factors: {channels_last: 1.005, few_columns: 1.042, large_map: 0.977, small_map: 0.993, stride: 0.969}
    weight bytes:
      seconds: 6.241e-13
      factors: {}
