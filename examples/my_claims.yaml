models:
  - {name: my_model.py:build, label: MyNet}
  - {name: swin_tiny, label: Swin-T}
resolutions: [224, 448, 672, 896]
metrics: macs
claims:
  - {id: linear, kind: scaling, model: MyNet, degree: 1}
  - {id: cheaper, kind: comparison, model: MyNet, relation: less, than: Swin-T}
