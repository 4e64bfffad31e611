format: 1
settings: {hardware: RTX 5090, precision: fp16, cast: autocast, compile: true, channels_last: false}
source: benchmark-infer-amp-nchw-pt291-cu130-5090-dynamo.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1556
  models: 1211
  families: 86
  operators: {median: 0.066, percentile_90: 0.227, rank_correlation: 0.992}
  macs_alone: {median: 0.289, percentile_90: 0.973, rank_correlation: 0.939}
  interval: [0.762, 1.199]
  interval_holds: 0.882
seen:
  batch_sizes: [128, 1024]
  usual_batch_size: 1024
  pixels: [11236, 1048576]
  step_seconds: [0.00247, 11.7]
costs:
  launch_seconds: 6.55e-06
  terms:
    attention MACs:
      seconds: 1.032e-14
      factors: {long: 0.99, mask: 1.327, narrow_heads: 1.22, part_heads: 1.207, part_tiles: 1.052}
    attention bytes:
      seconds: 3.581e-13
      factors: {long: 0.958, mask: 1.149, narrow_heads: 1.107, part_heads: 1.038, part_tiles: 1.031}
    batch_norm bytes:
      seconds: 5.201e-13
      factors: {after_product: 0.571, fp32: 1.2, permuted: 1.005, short_rows: 0.983, small_tensor: 0.928,
        strided: 1.001}
    bias bytes:
      seconds: 2.166e-13
      factors: {channels_last: 1.034}
    bmm MACs:
      seconds: 1.357e-14
      factors: {few_columns: 0.982, few_rows: 0.931, odd_width: 0.993, part_tiles: 0.982, short_sum: 0.976}
    bmm bytes:
      seconds: 7.289e-13
      factors: {few_columns: 0.947, few_rows: 1.18, odd_width: 1.009, part_tiles: 1.007, short_sum: 1.16}
    cast bytes:
      seconds: 2.99e-14
      factors: {after_product: 0.991}
    copy bytes:
      seconds: 2.646e-13
      factors: {after_product: 1.519, broadcast: 1.042, fp32: 0.791, gather: 0.949, join: 1.146, pad: 1.1,
        permuted: 0.995, short_runs: 0.907, small_tensor: 1.019, strided: 0.887, unfold: 1.04}
    dense MACs:
      seconds: 8.799e-15
      factors: {channels_last: 1.068, few_columns: 0.919, large_map: 1.105, odd_width: 1.512, over_3x3: 1.215,
        part_tiles: 1.63, short_sum: 0.998, small_map: 1.004, stride: 1.172}
    dense bytes:
      seconds: 5.939e-13
      factors: {channels_last: 1.014, few_columns: 1.138, large_map: 0.927, odd_width: 1.145, over_3x3: 1.016,
        part_tiles: 1.19, short_sum: 1.052, small_map: 1.081, stride: 1.061}
    depthwise MACs:
      seconds: 1.577e-14
      factors: {large_map: 0.995, multiplier: 1.0, odd_width: 1.006, over_3x3: 1.019, over_5x5: 1.009,
        over_7x7: 1.041, small_map: 1.015, stride: 1.003}
    depthwise bytes:
      seconds: 1.024e-12
      factors: {large_map: 1.029, multiplier: 1.004, odd_width: 0.965, over_3x3: 1.192, over_5x5: 1.034,
        over_7x7: 1.221, small_map: 1.092, stride: 0.903}
    depthwise_last MACs:
      seconds: 1.426e-14
      factors: {large_map: 0.995, multiplier: 1.003, odd_width: 1.001, over_3x3: 1.011, over_5x5: 1.003,
        over_7x7: 1.013, small_map: 1.007, stride: 1.005}
    depthwise_last bytes:
      seconds: 4.856e-13
      factors: {large_map: 1.008, multiplier: 1.013, odd_width: 1.004, over_3x3: 1.052, over_5x5: 1.008,
        over_7x7: 1.023, small_map: 0.996, stride: 1.014}
    elementwise bytes:
      seconds: 2.419e-14
      factors: {after_product: 1.001, broadcast: 0.93, fp32: 0.851, permuted: 0.974, short_runs: 0.994,
        small_tensor: 0.968, strided: 0.972, sum: 0.901}
    group_norm bytes:
      seconds: 6.953e-13
      factors: {after_product: 0.766, fp32: 1.055, permuted: 1.375, short_rows: 1.025, small_tensor: 0.969}
    grouped MACs:
      seconds: 2.066e-14
      factors: {large_map: 1.086, many_groups: 1.022, narrow_groups: 0.815, odd_width: 0.904, one_by_one: 1.013,
        small_map: 0.83, stride: 0.961, uneven_groups: 0.808}
    grouped bytes:
      seconds: 1.24e-12
      factors: {large_map: 1.057, many_groups: 0.83, narrow_groups: 1.15, odd_width: 0.964, one_by_one: 1.412,
        small_map: 1.33, stride: 0.916, uneven_groups: 2.44}
    kernel calls:
      seconds: 1.231e-07
      factors: {product: 1.0}
    layer_norm bytes:
      seconds: 1.632e-13
      factors: {after_product: 1.0, fp32: 0.925, permuted: 1.05, short_rows: 1.006, small_tensor: 0.992,
        strided: 0.965}
    layer_norm rows:
      seconds: 5.859e-12
      factors: {}
    linear MACs:
      seconds: 8.685e-15
      factors: {few_columns: 1.053, long_sum: 1.05, no_bias: 0.978, odd_width: 1.016, part_tiles: 1.155,
        short_sum: 0.932}
    linear bytes:
      seconds: 9.567e-13
      factors: {few_columns: 1.0, long_sum: 1.075, no_bias: 0.981, odd_width: 1.294, part_tiles: 1.314,
        short_sum: 1.117}
    pointwise MACs:
      seconds: 9.852e-15
      factors: {channels_last: 1.367, few_columns: 1.284, large_map: 0.829, odd_width: 1.419, part_tiles: 1.421,
        short_sum: 1.202, small_map: 0.93, stride: 0.939}
    pointwise bytes:
      seconds: 3.081e-13
      factors: {channels_last: 0.952, few_columns: 1.083, large_map: 1.443, odd_width: 1.101, part_tiles: 1.357,
        short_sum: 1.067, small_map: 1.174, stride: 0.878}
    pooling bytes:
      seconds: 4.489e-13
      factors: {after_product: 0.997, average: 1.259, fp32: 1.372, permuted: 1.097, small_tensor: 1.034,
        strided: 1.015, window: 1.187}
    reduction bytes:
      seconds: 2.244e-12
      factors: {after_product: 0.596, fp32: 0.317, permuted: 0.749, short_rows: 0.771, small_tensor: 1.254,
        strided: 0.997}
    resize bytes:
      seconds: 6.709e-13
      factors: {after_product: 1.081, few_pixels: 1.095, fp32: 1.052, permuted: 1.0, small_tensor: 0.999,
        strided: 1.081}
    softmax bytes:
      seconds: 3.079e-13
      factors: {after_product: 1.018, fp32: 0.981, permuted: 1.023, short_rows: 0.961, small_tensor: 0.997,
        strided: 1.022}
    softmax rows:
      seconds: 5.638e-12
      factors: {}
    stem MACs:
      seconds: 1.988e-14
      factors: {channels_last: 1.025, few_columns: 1.176, large_map: 1.085, small_map: 1.066, stride: 1.144}
    stem bytes:
      seconds: 3.041e-13
      factors: {channels_last: 1.004, few_columns: 1.04, large_map: 0.961, small_map: 0.995, stride: 0.99}
    weight bytes:
      seconds: 3.815e-13
      factors: {}
