PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin
VERSIONS ?= 1.29 1.31 1.34
CLUSTER_TESTS := tests/e2e --ignore=tests/e2e/test_packaging.py

.PHONY: run test test-fast mutate test-scores test-versions test-image test-nodes lint bench simulate-faults soak install manifests

run: install
	$(BIN)/extender serve --demo

# More workers than cores, as the end-to-end tests mostly wait.
test: install
	$(BIN)/pytest -n 4 --dist worksteal $(TESTS)

test-fast: install
	$(BIN)/pytest -q -n 2 -m "not slow" tests/unit

# ONLY is a part of a module's or a function's name.
mutate: install
	$(BIN)/python -m tests.mutation $(ONLY)

# One version's failure does not keep the others from running. With CI set, a missing server fails and is not skipped.
test-versions: install
	@failed=; for version in $(VERSIONS); do \
		echo "Kubernetes $$version"; \
		CI=true TEST_KUBERNETES=$$version $(BIN)/pytest -n 4 $(or $(TESTS),$(CLUSTER_TESTS)) || failed="$$failed $$version"; \
	done; \
	if [ -n "$$failed" ]; then echo "Failed on Kubernetes$$failed"; exit 1; fi

test-image: install
	$(BIN)/pytest -rP tests/image

# As root. TESTS are more arguments for pytest.
test-nodes: install
	$(BIN)/python -m tests.nodes $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.support.reference --check

bench: install
	$(BIN)/python -m bench $(ONLY)

test-scores: install
	$(BIN)/python -m tests.differential $(or $(CASES),10000) $(or $(SEED),0)

simulate-faults: install
	$(BIN)/python -m tests.simulation $(or $(SCHEDULES),2000) $(or $(SEED),0)

soak: install
	$(BIN)/python -m tests.soak $(or $(BINDINGS),10000) $(or $(MINUTES),30) $(or $(SEED),0)

manifests: install
	$(BIN)/python -m tests.support.chart > deploy/manifests.yaml
	$(BIN)/python -m tests.support.reference

install: $(UV)
	$(UV) sync --locked --quiet --python $(PYTHON)

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.13.15
