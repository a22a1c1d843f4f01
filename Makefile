PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests on the sandbox share its servers.
PYTEST_BY_FILE := $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder
TOGETHER = $(MAKE) --jobs=3 --output-sync --no-print-directory

.PHONY: demo test sandbox-tests other-tests quick e2e bench soak lint format browser manifests

demo: $(VENV)/.demo
	@$(BIN)/berth demo $(ARGS)

# The matrices are small, and a pool of BLAS threads would only spin.
test sandbox-tests other-tests quick: export OPENBLAS_NUM_THREADS = 1

test: $(VENV)/.dev
ifdef ARGS
	+$(TOGETHER) lint browser
	$(PYTEST_BY_FILE) $(ARGS)
else
	+$(TOGETHER) --keep-going lint sandbox-tests other-tests
endif

sandbox-tests: browser
	$(PYTEST_BY_FILE) -m sandbox

# The sandbox's tests spend much of their time waiting, and these take the CPU that they leave.
other-tests: $(VENV)/.dev
	nice -n 10 $(BIN)/pytest -n 2 --dist worksteal -m "not sandbox" --timeout 900

quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not sandbox and not slow" $(ARGS)

E2E_WORKLOAD_IMAGE ?= busybox:1.37
E2E_CORES_QUERY ?= sum by (node) (rate(container_cpu_usage_seconds_total{id=~".*/[^/]*besteffort(.slice)?"}[45s])) or 0 * max by (node) (machine_cpu_cores)
export E2E_WORKLOAD_IMAGE E2E_CORES_QUERY

e2e: $(VENV)/.dev
	$(BIN)/pytest tests/cluster --exitfirst --verbose $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m bench.peers $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m bench.soak $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Ahead of the tests, so that a slow download is not taken for a test that hangs.
browser: $(VENV)/.dev
	$(BIN)/python -m tests.support.browser

manifests: $(VENV)/.dev
	cp deploy/chart/scorer-defaults.yaml berth/
	$(BIN)/python -m scoring.config.json_schema deploy/chart/values.schema.json
	"$$($(BIN)/python -c 'from berth.sandbox.tools import tool; print(tool("helm"))')" \
		template berth deploy/chart --namespace berth-system --no-hooks > deploy/berth.yaml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Berth needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# One stamp file for each extra in setup.cfg. Few of the modules are ever imported, so none is compiled.
$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[$*]'
	@touch $@
