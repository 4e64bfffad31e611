models:
  - {name: deit_tiny, args: {depth: 1}, label: One}
  - {name: deit_tiny, args: {depth: 2}, label: Two}
resolutions: 32
device: cpu
threads: 1
metrics: [macs, latency]
timing: {seconds: 0.02}
claims: {id: linear, kind: scaling, model: mixer_s32, degree: 1, resolutions: [32, 64, 96], expect: any}
