PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LINKS := $(addprefix jitterscope/,analysis cli collectors compiled daemon events processors)
PACKAGING := pyproject.toml constraints.txt $(wildcard collectors/cupti/native/*.[ch] compiled/*.[ch])
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: install dev links demo kafka test lint format bench bench-hta chaos fuzz soak gpu-wheels gpu-check test-torch test-deploy

install: $(VENV)/.installed
dev: $(VENV)/.dev
links: $(LINKS)

$(LINKS):
	@ln -sfn ../$(notdir $@) $@

$(VENV)/.installed: $(PACKAGING) | $(LINKS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

$(VENV)/.dev: $(PACKAGING) | $(LINKS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	@$(BIN)/python -m compileall -q $(notdir $(LINKS))
	@touch $(VENV)/.installed $@

demo: install
	@$(BIN)/jitterscope demo $(ARGS)

kafka: install
	@$(BIN)/python -m jitterscope.daemon.kafka.broker

# Three processes keep two cores busy, as many tests wait for a daemon. tests/conftest.py sets the order.
test: dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m deploy.grafana --check

format: dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The rest is too slow for CI, or needs what CI lacks.

bench: dev .tools/hta/.installed
	for name in hta core hosts agents scale servers step_times accuracy readers streaming kafka collector scrape history variability frequency governor; do \
		echo "== $$name"; $(BIN)/python -m benchmarks.$$name || failed=1; done; exit $${failed:-0}

bench-hta: dev .tools/hta/.installed
	$(BIN)/python -m benchmarks.hta $(TRACES)

# HTA pins its own libraries, so it gets an environment of its own.
.tools/hta/.installed:
	$(PYTHON) -m venv .tools/hta
	.tools/hta/bin/pip install --quiet HolisticTraceAnalysis
	@touch $@

chaos: dev
	$(BIN)/python -m tests.daemon.kafka.chaos $(ARGS)

fuzz: dev
	$(BIN)/pip install --quiet "atheris==3.0.0"
	$(BIN)/python -m tests.fuzz $(ARGS)

soak: dev
	$(BIN)/python -m benchmarks.soak $(ARGS) & embedded=$$!; \
	$(BIN)/python -m benchmarks.soak --kafka $(ARGS); kafka=$$?; wait $$embedded && exit $$kafka

# These two use the machine's own Python, which has PyTorch, and no environment of ours.
gpu-wheels:
	$(PYTHON) -m benchmarks.gpu_check.wheels $(ARGS)

gpu-check:
	$(PYTHON) -m benchmarks.gpu_check.offline $(ARGS)

test-torch: dev
	tests/collectors/hooks/with_torch.sh $(ARGS)

test-deploy: dev
	.ci/programs all
	$(BIN)/pytest tests/deploy/slow_cluster.py
	deploy/check-image
