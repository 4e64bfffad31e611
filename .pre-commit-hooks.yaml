- id: vitbench
  name: vitbench check
  description: Refuse a commit that adds parameters, MACs or memory. Give the suite in `args`.
  entry: vitbench check --against HEAD --exact
  # Your models need your own environment, which an isolated one would lack.
  language: system
  pass_filenames: false
  # A config or a link can change a model as surely as code can.
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
