PYTHON ?= python3
# The release that the figures in the docs were measured with.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: run test lint benchmarks

run: .venv/with-run
	$(BIN)/tangentscope serve $(ARGS)

test: .venv/with-test
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# mypy follows the relative imports only if the root goes by the package's name.
lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	root=$$(mktemp -d) && trap 'rm -r "$$root"' EXIT && ln -s "$(CURDIR)" "$$root/tangentscope" \
		&& MYPYPATH="$$root" $(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmarks: .venv/with-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".$(if $(filter run,$*),,[$*])" "$(TORCH)"
	touch $@
