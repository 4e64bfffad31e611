format: 1
settings: {hardware: RTX 4090, precision: fp16, cast: autocast, compile: false, channels_last: false}
source: benchmark-infer-amp-nchw-pt291-cu128-4090.csv in timm's published results (github.com/huggingface/pytorch-image-models,
  Apache-2.0)
held_out:
  rows: 1556
  models: 1211
  families: 86
  operators: {median: 0.037, percentile_90: 0.164, rank_correlation: 0.993}
  macs_alone: {median: 0.33, percentile_90: 0.965, rank_correlation: 0.913}
  interval: [0.832, 1.165]
  interval_holds: 0.895
seen:
  batch_sizes: [96, 1024]
  usual_batch_size: 1024
  pixels: [11236, 1048576]
  step_seconds: [0.00526, 6.91]
costs:
  launch_seconds: 8.783e-06
  terms:
    attention MACs:
      seconds: 1.182e-14
      factors: {long: 1.032, mask: 1.106, narrow_heads: 1.102, part_heads: 1.12, part_tiles: 0.96}
    attention bytes:
      seconds: 6.636e-13
      factors: {long: 0.974, mask: 1.042, narrow_heads: 1.001, part_heads: 1.043, part_tiles: 0.926}
    batch_norm bytes:
      seconds: 1.48e-12
      factors: {after_product: 0.845, fp32: 1.075, permuted: 0.996, short_rows: 1.041, small_tensor: 0.962,
        strided: 1.0}
    bias bytes:
      seconds: 1.646e-12
      factors: {channels_last: 0.682}
    bmm MACs:
      seconds: 8.826e-15
      factors: {few_columns: 1.016, few_rows: 0.988, odd_width: 1.042, part_tiles: 1.004, short_sum: 1.011}
    bmm bytes:
      seconds: 1.874e-12
      factors: {few_columns: 0.839, few_rows: 1.236, odd_width: 0.905, part_tiles: 1.001, short_sum: 1.259}
    cast bytes:
      seconds: 1.663e-13
      factors: {after_product: 0.883}
    copy bytes:
      seconds: 1.062e-12
      factors: {after_product: 1.196, broadcast: 1.082, fp32: 0.908, gather: 0.996, join: 1.251, pad: 1.15,
        permuted: 1.034, short_runs: 0.915, small_tensor: 0.983, strided: 0.672, unfold: 1.051}
    dense MACs:
      seconds: 1.173e-14
      factors: {channels_last: 0.951, few_columns: 1.088, large_map: 1.042, odd_width: 1.085, over_3x3: 1.053,
        part_tiles: 1.227, short_sum: 0.993, small_map: 1.053, stride: 0.991}
    dense bytes:
      seconds: 2.11e-12
      factors: {channels_last: 1.007, few_columns: 0.992, large_map: 0.952, odd_width: 1.078, over_3x3: 1.048,
        part_tiles: 1.127, short_sum: 1.17, small_map: 1.176, stride: 1.05}
    depthwise MACs:
      seconds: 1.446e-14
      factors: {large_map: 1.001, multiplier: 1.0, odd_width: 1.001, over_3x3: 1.017, over_5x5: 1.016,
        over_7x7: 1.014, small_map: 1.008, stride: 1.002}
    depthwise bytes:
      seconds: 1.464e-12
      factors: {large_map: 0.929, multiplier: 1.023, odd_width: 0.999, over_3x3: 1.323, over_5x5: 1.249,
        over_7x7: 1.169, small_map: 1.323, stride: 1.052}
    depthwise_last MACs:
      seconds: 1.209e-14
      factors: {large_map: 0.998, multiplier: 1.001, odd_width: 1.001, over_3x3: 0.996, over_5x5: 0.996,
        over_7x7: 1.005, small_map: 0.996, stride: 1.001}
    depthwise_last bytes:
      seconds: 6.61e-13
      factors: {large_map: 0.987, multiplier: 1.005, odd_width: 1.003, over_3x3: 0.98, over_5x5: 0.98,
        over_7x7: 1.013, small_map: 0.968, stride: 0.994}
    elementwise bytes:
      seconds: 8.646e-13
      factors: {after_product: 0.773, broadcast: 0.977, fp32: 1.197, permuted: 1.242, short_runs: 0.9,
        small_tensor: 0.724, strided: 1.371, sum: 1.324}
    group_norm bytes:
      seconds: 1.975e-13
      factors: {after_product: 0.848, fp32: 0.868, permuted: 1.017, short_rows: 0.993, small_tensor: 0.999}
    grouped MACs:
      seconds: 1.296e-14
      factors: {large_map: 0.981, many_groups: 1.027, narrow_groups: 0.992, odd_width: 1.012, one_by_one: 1.004,
        small_map: 1.009, stride: 1.01, uneven_groups: 1.132}
    grouped bytes:
      seconds: 2.374e-12
      factors: {large_map: 0.961, many_groups: 1.032, narrow_groups: 1.064, odd_width: 0.982, one_by_one: 1.062,
        small_map: 1.099, stride: 0.999, uneven_groups: 1.159}
    kernel calls:
      seconds: 9.101e-08
      factors: {product: 0.999}
    layer_norm bytes:
      seconds: 9.855e-13
      factors: {after_product: 0.866, fp32: 1.033, permuted: 1.845, short_rows: 0.857, small_tensor: 1.0,
        strided: 1.108}
    layer_norm rows:
      seconds: 4.68e-10
      factors: {}
    linear MACs:
      seconds: 9.631e-15
      factors: {few_columns: 1.058, long_sum: 1.073, no_bias: 0.996, odd_width: 1.053, part_tiles: 1.035,
        short_sum: 0.841}
    linear bytes:
      seconds: 6.907e-13
      factors: {few_columns: 1.157, long_sum: 1.006, no_bias: 1.004, odd_width: 1.001, part_tiles: 1.051,
        short_sum: 1.38}
    pointwise MACs:
      seconds: 1.17e-14
      factors: {channels_last: 0.946, few_columns: 0.993, large_map: 0.997, odd_width: 1.081, part_tiles: 1.065,
        short_sum: 0.881, small_map: 0.996, stride: 1.085}
    pointwise bytes:
      seconds: 6.278e-13
      factors: {channels_last: 0.933, few_columns: 1.065, large_map: 0.843, odd_width: 1.006, part_tiles: 1.072,
        short_sum: 1.197, small_map: 1.075, stride: 1.075}
    pooling bytes:
      seconds: 1.559e-12
      factors: {after_product: 0.97, average: 1.056, fp32: 1.046, permuted: 1.023, small_tensor: 1.016,
        strided: 1.005, window: 1.164}
    reduction bytes:
      seconds: 1.021e-12
      factors: {after_product: 1.048, fp32: 0.908, permuted: 0.961, short_rows: 1.058, small_tensor: 1.031,
        strided: 1.062}
    resize bytes:
      seconds: 1.954e-12
      factors: {after_product: 0.924, few_pixels: 1.217, fp32: 1.067, permuted: 1.0, small_tensor: 0.99,
        strided: 0.924}
    softmax bytes:
      seconds: 7.29e-13
      factors: {after_product: 1.008, fp32: 0.977, permuted: 0.989, short_rows: 1.021, small_tensor: 0.999,
        strided: 1.007}
    softmax rows:
      seconds: 4.31e-10
      factors: {}
    stem MACs:
      seconds: 2.638e-14
      factors: {channels_last: 1.003, few_columns: 1.006, large_map: 1.038, small_map: 0.988, stride: 1.104}
    stem bytes:
      seconds: 8.062e-13
      factors: {channels_last: 1.002, few_columns: 0.997, large_map: 0.945, small_map: 0.988, stride: 0.978}
    weight bytes:
      seconds: 9.528e-13
      factors: {}
