PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# The installs compile nothing. Without bytecode, each of the tests' processes would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint regression wheel-check slow-check slurm-check windows-check floor-check gpu-check

run: $(READY)
	$(BIN)/vitbench run suites/complexity.yaml

test: $(READY)
	$(BIN)/pytest -n 2 -m "not slow and not slurm"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports --no-cache

regression: $(READY)
	$(BIN)/vitbench check suites/regression.yaml --baseline results/reference/regression

wheel-check: $(READY)
	bash tests/check_install.sh $(BIN)/python

slow-check: $(READY)
	$(BIN)/pytest -n 2 -m slow

slurm-check: $(READY)
	bash tests/with_slurm.sh $(abspath $(BIN))/pytest -m slurm tests/launch/test_slurm.py

# Only pytest's own process is in UTF-8 mode. The commands and workers that it starts are not.
windows-check: $(READY)
	PYTHON=$(abspath $(BIN))/python bash tests/windows/with_wine.sh -X utf8 -P -m pytest -n 2 -q \
	  -p on_windows -m "not slow and not slurm" $(TESTS)

# The lowest version of each dependency that pyproject.toml allows, in an environment of its own.
floor-check:
	test -x .venv-floor/bin/python || $(PYTHON) -m venv .venv-floor
	grep -oE '"[A-Za-z0-9_.-]+>=[0-9][^"]*"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > .venv-floor/floors.txt
	.venv-floor/bin/python -m pip install --quiet --no-compile -c .venv-floor/floors.txt -e ".[dev]"
	.venv-floor/bin/pytest -n 2 -m "not slow and not slurm"

# GPU machines often bring their own torch and have no network, so this installs nothing.
GPU_PYTHON ?= $(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON))
gpu-check: export PYTHONPATH := $(CURDIR):$(CURDIR)/models$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu-check:
	$(GPU_PYTHON) -c "import torch, sys; sys.exit(None if torch.cuda.is_available() else 'No CUDA device.')"
	$(GPU_PYTHON) -c "import vitbench.cli, vitbench.cli.doctor.gpus, vitbench.cli.doctor.host, vitbench.report.pages, vitbench.worker.tasks"
	$(GPU_PYTHON) benchmarks/gpu_check.py $(if $(OUT),--out $(OUT))

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -e ".[dev]"
	touch $@
