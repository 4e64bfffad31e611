format: 1
settings: {hardware: RTX 3090, precision: fp16, cast: autocast, compile: false, channels_last: false}
source: benchmark-infer-amp-nchw-pt240-cu124-rtx3090.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1441
  models: 1126
  families: 81
  operators: {median: 0.052, percentile_90: 0.178, rank_correlation: 0.991}
  macs_alone: {median: 0.303, percentile_90: 0.941, rank_correlation: 0.93}
  interval: [0.835, 1.191]
  interval_holds: 0.872
seen:
  batch_sizes: [128, 1024]
  usual_batch_size: 1024
  pixels: [11236, 1048576]
  step_seconds: [0.00937, 9.89]
costs:
  launch_seconds: 9.389e-06
  terms:
    attention MACs:
      seconds: 4.066e-14
      factors: {long: 0.932, mask: 1.048, narrow_heads: 1.208, part_heads: 1.187, part_tiles: 1.007}
    attention bytes:
      seconds: 8.338e-13
      factors: {long: 0.986, mask: 0.974, narrow_heads: 1.005, part_heads: 1.03, part_tiles: 0.954}
    batch_norm bytes:
      seconds: 1.446e-12
      factors: {after_product: 0.808, fp32: 1.123, permuted: 1.036, short_rows: 1.022, small_tensor: 1.147,
        strided: 0.999}
    bias bytes:
      seconds: 1.793e-12
      factors: {channels_last: 0.642}
    bmm MACs:
      seconds: 3.432e-14
      factors: {few_columns: 1.066, few_rows: 0.928, odd_width: 1.013, part_tiles: 0.999, short_sum: 0.84}
    bmm bytes:
      seconds: 8.694e-13
      factors: {few_columns: 0.829, few_rows: 0.967, odd_width: 0.887, part_tiles: 1.04, short_sum: 1.583}
    cast bytes:
      seconds: 3.922e-13
      factors: {after_product: 0.876}
    copy bytes:
      seconds: 1.184e-12
      factors: {after_product: 1.129, broadcast: 1.089, fp32: 0.862, gather: 0.986, join: 1.338, pad: 1.069,
        permuted: 0.914, short_runs: 0.92, small_tensor: 0.988, strided: 0.683, unfold: 1.029}
    dense MACs:
      seconds: 2.471e-14
      factors: {channels_last: 1.022, few_columns: 0.972, large_map: 1.128, odd_width: 1.143, over_3x3: 1.004,
        part_tiles: 1.361, short_sum: 0.924, small_map: 1.073, stride: 0.978}
    dense bytes:
      seconds: 2.513e-12
      factors: {channels_last: 0.981, few_columns: 1.16, large_map: 0.943, odd_width: 1.118, over_3x3: 1.007,
        part_tiles: 1.131, short_sum: 1.122, small_map: 1.056, stride: 1.03}
    depthwise MACs:
      seconds: 4.169e-14
      factors: {large_map: 1.003, multiplier: 1.002, odd_width: 1.005, over_3x3: 1.027, over_5x5: 1.048,
        over_7x7: 1.022, small_map: 1.007, stride: 1.0}
    depthwise bytes:
      seconds: 2.353e-12
      factors: {large_map: 0.957, multiplier: 1.065, odd_width: 1.171, over_3x3: 1.497, over_5x5: 2.276,
        over_7x7: 1.393, small_map: 1.289, stride: 1.007}
    depthwise_last MACs:
      seconds: 2.982e-14
      factors: {large_map: 0.995, multiplier: 1.001, odd_width: 1.001, over_3x3: 0.987, over_5x5: 0.987,
        over_7x7: 1.008, small_map: 0.99, stride: 1.002}
    depthwise_last bytes:
      seconds: 1.11e-12
      factors: {large_map: 1.026, multiplier: 1.004, odd_width: 1.004, over_3x3: 0.956, over_5x5: 0.957,
        over_7x7: 1.014, small_map: 0.949, stride: 1.039}
    elementwise bytes:
      seconds: 7.146e-13
      factors: {after_product: 0.898, broadcast: 1.018, fp32: 1.137, permuted: 1.314, short_runs: 0.907,
        small_tensor: 0.88, strided: 1.518, sum: 1.538}
    group_norm bytes:
      seconds: 2.722e-13
      factors: {after_product: 0.882, fp32: 0.877, permuted: 1.02, short_rows: 0.996, small_tensor: 0.999}
    grouped MACs:
      seconds: 2.378e-14
      factors: {large_map: 0.976, many_groups: 1.003, narrow_groups: 0.984, odd_width: 0.981, one_by_one: 1.004,
        small_map: 0.966, stride: 1.014, uneven_groups: 1.131}
    grouped bytes:
      seconds: 3.55e-12
      factors: {large_map: 1.087, many_groups: 0.982, narrow_groups: 1.102, odd_width: 0.949, one_by_one: 1.088,
        small_map: 1.17, stride: 1.034, uneven_groups: 1.377}
    kernel calls:
      seconds: 4.631e-07
      factors: {product: 1.002}
    layer_norm bytes:
      seconds: 1.607e-12
      factors: {after_product: 0.869, fp32: 1.039, permuted: 1.368, short_rows: 0.915, small_tensor: 1.075,
        strided: 1.13}
    layer_norm rows:
      seconds: 1.252e-09
      factors: {}
    linear MACs:
      seconds: 2.368e-14
      factors: {few_columns: 1.053, long_sum: 1.046, no_bias: 1.036, odd_width: 1.012, part_tiles: 1.184,
        short_sum: 0.949}
    linear bytes:
      seconds: 8.427e-13
      factors: {few_columns: 1.089, long_sum: 0.953, no_bias: 1.018, odd_width: 1.037, part_tiles: 1.097,
        short_sum: 1.266}
    pointwise MACs:
      seconds: 3.29e-14
      factors: {channels_last: 0.833, few_columns: 0.955, large_map: 0.953, odd_width: 1.053, part_tiles: 1.238,
        short_sum: 0.776, small_map: 0.888, stride: 0.99}
    pointwise bytes:
      seconds: 8.619e-13
      factors: {channels_last: 0.725, few_columns: 1.103, large_map: 0.906, odd_width: 1.147, part_tiles: 1.104,
        short_sum: 1.188, small_map: 1.993, stride: 1.0}
    pooling bytes:
      seconds: 2.037e-12
      factors: {after_product: 0.961, average: 1.236, fp32: 1.126, permuted: 1.0, small_tensor: 1.012,
        strided: 1.01, window: 1.209}
    reduction bytes:
      seconds: 1.474e-12
      factors: {after_product: 1.107, fp32: 0.995, permuted: 0.916, short_rows: 0.928, small_tensor: 1.034,
        strided: 1.175}
    resize bytes:
      seconds: 3.623e-12
      factors: {after_product: 0.868, few_pixels: 1.232, fp32: 1.107, small_tensor: 0.98, strided: 0.868}
    softmax bytes:
      seconds: 4.96e-13
      factors: {after_product: 0.994, fp32: 0.926, permuted: 1.012, short_rows: 0.976, small_tensor: 1.005,
        strided: 0.993}
    softmax rows:
      seconds: 1.475e-09
      factors: {}
    stem MACs:
      seconds: 8.192e-14
      factors: {channels_last: 0.988, few_columns: 0.996, large_map: 0.982, small_map: 1.119, stride: 1.293}
    stem bytes:
      seconds: 9.44e-13
      factors: {channels_last: 0.997, few_columns: 1.018, large_map: 0.954, small_map: 1.005, stride: 0.995}
    weight bytes:
      seconds: 1.201e-12
      factors: {}
