models: {name: my_model.py:build, label: MyNet}
resolutions: 64
check:
  latency: 5%
  macs: 1%
