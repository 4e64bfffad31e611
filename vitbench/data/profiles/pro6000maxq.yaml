format: 1
settings: {hardware: RTX Pro 6000 Max-Q, precision: fp16, cast: autocast, compile: false, channels_last: false}
source: benchmark-infer-amp-nchw-pt291-cu130-pro6000maxq.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1558
  models: 1213
  families: 86
  operators: {median: 0.055, percentile_90: 0.171, rank_correlation: 0.99}
  macs_alone: {median: 0.345, percentile_90: 0.975, rank_correlation: 0.909}
  interval: [0.82, 1.176]
  interval_holds: 0.89
seen:
  batch_sizes: [384, 2048]
  usual_batch_size: 2048
  pixels: [11236, 1048576]
  step_seconds: [0.00764, 29.4]
costs:
  launch_seconds: 9.299e-06
  terms:
    attention MACs:
      seconds: 9.616e-15
      factors: {long: 1.005, mask: 1.25, narrow_heads: 1.156, part_heads: 1.136, part_tiles: 0.992}
    attention bytes:
      seconds: 4.002e-13
      factors: {long: 0.974, mask: 1.104, narrow_heads: 1.03, part_heads: 1.035, part_tiles: 0.941}
    batch_norm bytes:
      seconds: 9.241e-13
      factors: {after_product: 0.878, fp32: 1.118, permuted: 0.995, short_rows: 1.092, small_tensor: 1.196,
        strided: 1.001}
    bias bytes:
      seconds: 1.103e-12
      factors: {channels_last: 0.68}
    bmm MACs:
      seconds: 9.376e-15
      factors: {few_columns: 1.021, few_rows: 0.933, odd_width: 1.09, part_tiles: 1.024, short_sum: 1.11}
    bmm bytes:
      seconds: 7.033e-13
      factors: {few_columns: 0.853, few_rows: 1.307, odd_width: 0.903, part_tiles: 1.008, short_sum: 1.414}
    cast bytes:
      seconds: 1.254e-13
      factors: {after_product: 0.905}
    copy bytes:
      seconds: 7.773e-13
      factors: {after_product: 1.265, broadcast: 1.098, fp32: 0.837, gather: 0.969, join: 1.095, pad: 1.281,
        permuted: 0.984, short_runs: 0.877, small_tensor: 0.998, strided: 0.822, unfold: 1.064}
    dense MACs:
      seconds: 6.975e-15
      factors: {channels_last: 0.962, few_columns: 0.959, large_map: 1.09, odd_width: 1.124, over_3x3: 1.064,
        part_tiles: 1.239, short_sum: 0.98, small_map: 1.117, stride: 1.012}
    dense bytes:
      seconds: 1.68e-12
      factors: {channels_last: 0.999, few_columns: 1.055, large_map: 1.008, odd_width: 1.141, over_3x3: 1.055,
        part_tiles: 1.31, short_sum: 1.062, small_map: 1.152, stride: 1.161}
    depthwise MACs:
      seconds: 1.145e-14
      factors: {large_map: 0.999, multiplier: 1.0, odd_width: 1.001, over_3x3: 1.014, over_5x5: 1.02,
        over_7x7: 1.011, small_map: 1.003, stride: 1.001}
    depthwise bytes:
      seconds: 1.5e-12
      factors: {large_map: 0.87, multiplier: 1.026, odd_width: 1.036, over_3x3: 1.422, over_5x5: 1.794,
        over_7x7: 1.333, small_map: 1.294, stride: 1.03}
    depthwise_last MACs:
      seconds: 1.062e-14
      factors: {large_map: 1.0, multiplier: 1.001, odd_width: 1.001, over_3x3: 1.005, over_5x5: 1.005,
        over_7x7: 1.006, small_map: 0.999, stride: 1.001}
    depthwise_last bytes:
      seconds: 3.715e-13
      factors: {large_map: 0.97, multiplier: 1.005, odd_width: 1.002, over_3x3: 1.013, over_5x5: 1.013,
        over_7x7: 1.01, small_map: 0.974, stride: 0.988}
    elementwise bytes:
      seconds: 5.392e-13
      factors: {after_product: 0.764, broadcast: 0.95, fp32: 1.296, permuted: 1.194, short_runs: 0.938,
        small_tensor: 0.734, strided: 1.475, sum: 1.245}
    group_norm bytes:
      seconds: 1.621e-13
      factors: {after_product: 0.859, fp32: 0.879, permuted: 1.02, short_rows: 0.996, small_tensor: 0.999}
    grouped MACs:
      seconds: 9.022e-15
      factors: {large_map: 1.0, many_groups: 1.005, narrow_groups: 1.002, odd_width: 0.957, one_by_one: 1.004,
        small_map: 0.952, stride: 0.987, uneven_groups: 0.987}
    grouped bytes:
      seconds: 2.049e-12
      factors: {large_map: 1.097, many_groups: 0.888, narrow_groups: 1.175, odd_width: 0.864, one_by_one: 1.026,
        small_map: 1.159, stride: 1.065, uneven_groups: 1.168}
    kernel calls:
      seconds: 8.253e-08
      factors: {product: 0.999}
    layer_norm bytes:
      seconds: 8.632e-13
      factors: {after_product: 0.92, fp32: 1.051, permuted: 2.288, short_rows: 0.839, small_tensor: 0.93,
        strided: 1.124}
    layer_norm rows:
      seconds: 4.078e-10
      factors: {}
    linear MACs:
      seconds: 6.557e-15
      factors: {few_columns: 1.036, long_sum: 1.065, no_bias: 0.953, odd_width: 1.157, part_tiles: 1.057,
        short_sum: 0.897}
    linear bytes:
      seconds: 5.683e-13
      factors: {few_columns: 0.937, long_sum: 1.06, no_bias: 1.115, odd_width: 1.114, part_tiles: 1.04,
        short_sum: 1.421}
    pointwise MACs:
      seconds: 1.104e-14
      factors: {channels_last: 0.903, few_columns: 0.99, large_map: 1.247, odd_width: 1.052, part_tiles: 1.23,
        short_sum: 0.911, small_map: 0.88, stride: 1.124}
    pointwise bytes:
      seconds: 4.93e-13
      factors: {channels_last: 0.89, few_columns: 1.143, large_map: 1.086, odd_width: 1.107, part_tiles: 1.203,
        short_sum: 1.007, small_map: 1.175, stride: 1.175}
    pooling bytes:
      seconds: 9.05e-13
      factors: {after_product: 0.958, average: 1.099, fp32: 1.117, permuted: 1.03, small_tensor: 1.011,
        strided: 0.998, window: 1.174}
    reduction bytes:
      seconds: 6.959e-13
      factors: {after_product: 1.005, fp32: 0.925, permuted: 0.959, short_rows: 0.991, small_tensor: 1.044,
        strided: 1.038}
    resize bytes:
      seconds: 1.219e-12
      factors: {after_product: 0.922, few_pixels: 1.258, fp32: 1.054, permuted: 1.0, small_tensor: 0.988,
        strided: 0.922}
    softmax bytes:
      seconds: 5.953e-13
      factors: {after_product: 0.993, fp32: 0.988, permuted: 1.0, short_rows: 1.001, small_tensor: 0.999,
        strided: 0.992}
    softmax rows:
      seconds: 2.289e-10
      factors: {}
    stem MACs:
      seconds: 2.911e-14
      factors: {channels_last: 1.007, few_columns: 0.97, large_map: 1.113, small_map: 0.939, stride: 1.064}
    stem bytes:
      seconds: 8.494e-13
      factors: {channels_last: 1.004, few_columns: 1.042, large_map: 1.037, small_map: 0.968, stride: 0.991}
    weight bytes:
      seconds: 6.514e-13
      factors: {}
