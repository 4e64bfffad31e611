name: scored
models:
  - {name: nets.py:colours, label: Narrow, preprocess: {mean: 0.5, std: 0.5}}
  - {name: nets.py:colours, args: {width: 256}, label: Wide, preprocess: {mean: 0.5, std: 0.5}}
device: cpu
resolutions: [64, 96]
precision: [fp32, bf16]
dataset: images
metrics: [macs, memory, latency, throughput, accuracy]
timing: {seconds: 0.02}
claims:
  - {id: narrow-is-faster, kind: comparison, metric: latency, model: Narrow, relation: less, than: Wide, resolutions: 96}
