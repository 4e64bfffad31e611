format: 1
settings: {hardware: RTX 5090, precision: fp16, cast: autocast, compile: false, channels_last: false}
source: benchmark-infer-amp-nchw-pt291-cu130-5090.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1556
  models: 1211
  families: 86
  operators: {median: 0.04, percentile_90: 0.133, rank_correlation: 0.991}
  macs_alone: {median: 0.328, percentile_90: 0.938, rank_correlation: 0.916}
  interval: [0.876, 1.143]
  interval_holds: 0.888
seen:
  batch_sizes: [128, 1024]
  usual_batch_size: 1024
  pixels: [11236, 1048576]
  step_seconds: [0.00393, 8.24]
costs:
  launch_seconds: 8.043e-06
  terms:
    attention MACs:
      seconds: 1.295e-14
      factors: {long: 0.998, mask: 1.209, narrow_heads: 1.19, part_heads: 1.151, part_tiles: 0.999}
    attention bytes:
      seconds: 4.628e-13
      factors: {long: 1.017, mask: 1.077, narrow_heads: 1.062, part_heads: 1.038, part_tiles: 0.981}
    batch_norm bytes:
      seconds: 6.642e-13
      factors: {after_product: 0.871, fp32: 1.028, permuted: 0.995, short_rows: 1.11, small_tensor: 1.036,
        strided: 1.001}
    bias bytes:
      seconds: 8.267e-13
      factors: {channels_last: 0.726}
    bmm MACs:
      seconds: 9.48e-15
      factors: {few_columns: 1.003, few_rows: 0.966, odd_width: 1.011, part_tiles: 1.005, short_sum: 0.965}
    bmm bytes:
      seconds: 1.142e-12
      factors: {few_columns: 0.923, few_rows: 0.886, odd_width: 0.971, part_tiles: 1.0, short_sum: 1.097}
    cast bytes:
      seconds: 4.322e-13
      factors: {after_product: 1.016}
    copy bytes:
      seconds: 8.122e-13
      factors: {after_product: 1.372, broadcast: 1.131, fp32: 0.903, gather: 0.93, join: 0.997, pad: 1.27,
        permuted: 0.956, short_runs: 0.939, small_tensor: 0.981, strided: 0.885, unfold: 1.111}
    dense MACs:
      seconds: 8.636e-15
      factors: {channels_last: 0.964, few_columns: 0.978, large_map: 1.07, odd_width: 1.105, over_3x3: 1.078,
        part_tiles: 1.219, short_sum: 0.991, small_map: 1.109, stride: 1.049}
    dense bytes:
      seconds: 1.472e-12
      factors: {channels_last: 0.994, few_columns: 1.091, large_map: 0.969, odd_width: 1.09, over_3x3: 1.031,
        part_tiles: 1.207, short_sum: 1.024, small_map: 1.054, stride: 1.102}
    depthwise MACs:
      seconds: 1.376e-14
      factors: {large_map: 0.996, multiplier: 1.0, odd_width: 1.001, over_3x3: 1.022, over_5x5: 1.029,
        over_7x7: 1.018, small_map: 1.008, stride: 1.002}
    depthwise bytes:
      seconds: 1.193e-12
      factors: {large_map: 0.834, multiplier: 0.998, odd_width: 0.983, over_3x3: 1.343, over_5x5: 1.467,
        over_7x7: 1.229, small_map: 1.333, stride: 1.02}
    depthwise_last MACs:
      seconds: 1.21e-14
      factors: {large_map: 1.0, multiplier: 1.001, odd_width: 1.001, over_3x3: 1.005, over_5x5: 1.003,
        over_7x7: 1.007, small_map: 1.0, stride: 1.001}
    depthwise_last bytes:
      seconds: 5.758e-13
      factors: {large_map: 0.985, multiplier: 1.007, odd_width: 1.004, over_3x3: 1.025, over_5x5: 1.008,
        over_7x7: 1.016, small_map: 0.983, stride: 0.987}
    elementwise bytes:
      seconds: 5.472e-13
      factors: {after_product: 0.74, broadcast: 0.945, fp32: 1.097, permuted: 1.121, short_runs: 0.956,
        small_tensor: 0.741, strided: 1.301, sum: 1.041}
    group_norm bytes:
      seconds: 1.215e-12
      factors: {after_product: 0.979, fp32: 1.039, permuted: 1.178, short_rows: 1.016, small_tensor: 0.99}
    grouped MACs:
      seconds: 8.87e-15
      factors: {large_map: 0.969, many_groups: 0.969, narrow_groups: 0.968, odd_width: 0.971, one_by_one: 1.007,
        small_map: 0.999, stride: 1.002, uneven_groups: 1.029}
    grouped bytes:
      seconds: 1.929e-12
      factors: {large_map: 1.075, many_groups: 0.968, narrow_groups: 1.103, odd_width: 0.934, one_by_one: 1.08,
        small_map: 1.12, stride: 0.997, uneven_groups: 1.262}
    kernel calls:
      seconds: 1.751e-07
      factors: {product: 0.999}
    layer_norm bytes:
      seconds: 8.903e-13
      factors: {after_product: 0.953, fp32: 1.009, permuted: 2.272, short_rows: 0.959, small_tensor: 0.878,
        strided: 1.091}
    layer_norm rows:
      seconds: 5.342e-10
      factors: {}
    linear MACs:
      seconds: 9.006e-15
      factors: {few_columns: 0.991, long_sum: 1.135, no_bias: 0.851, odd_width: 1.212, part_tiles: 1.096,
        short_sum: 0.853}
    linear bytes:
      seconds: 3.245e-13
      factors: {few_columns: 0.922, long_sum: 1.018, no_bias: 1.129, odd_width: 1.028, part_tiles: 1.036,
        short_sum: 1.536}
    pointwise MACs:
      seconds: 1.203e-14
      factors: {channels_last: 0.898, few_columns: 0.94, large_map: 1.098, odd_width: 1.059, part_tiles: 1.16,
        short_sum: 0.961, small_map: 0.886, stride: 1.095}
    pointwise bytes:
      seconds: 7.524e-13
      factors: {channels_last: 0.768, few_columns: 0.975, large_map: 0.914, odd_width: 1.098, part_tiles: 1.188,
        short_sum: 1.093, small_map: 1.231, stride: 1.135}
    pooling bytes:
      seconds: 1.062e-12
      factors: {after_product: 0.972, average: 1.041, fp32: 1.077, permuted: 1.049, small_tensor: 1.008,
        strided: 1.009, window: 1.093}
    reduction bytes:
      seconds: 6.905e-13
      factors: {after_product: 0.963, fp32: 0.878, permuted: 0.956, short_rows: 0.935, small_tensor: 1.025,
        strided: 0.99}
    resize bytes:
      seconds: 1.382e-12
      factors: {after_product: 0.925, few_pixels: 1.185, fp32: 1.051, permuted: 1.0, small_tensor: 0.988,
        strided: 0.925}
    softmax bytes:
      seconds: 4.225e-13
      factors: {after_product: 0.99, fp32: 0.945, permuted: 1.036, short_rows: 0.946, small_tensor: 0.999,
        strided: 0.987}
    softmax rows:
      seconds: 2.002e-10
      factors: {}
    stem MACs:
      seconds: 2.325e-14
      factors: {channels_last: 1.017, few_columns: 0.967, large_map: 1.188, small_map: 0.968, stride: 0.976}
    stem bytes:
      seconds: 8.467e-13
      factors: {channels_last: 1.009, few_columns: 0.996, large_map: 1.028, small_map: 0.976, stride: 0.961}
    weight bytes:
      seconds: 7.644e-13
      factors: {}
