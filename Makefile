PYTHON ?= python3
# The release that the figures in the docs were measured with.
TORCH ?= torch==2.13.0
BIN := .venv/bin
# pip skips compiling, which takes minutes, so Python must keep the bytecode of what it imports.
# Otherwise every start takes three times as long.
export PYTHONDONTWRITEBYTECODE =

.PHONY: run test lint benchmarks

run: .venv/with-run
	$(BIN)/tangentscope serve $(ARGS)

# Each of the two processes keeps to one core, and keeps its memory between large arrays.
test: export OMP_NUM_THREADS = 1
test: export MALLOC_MMAP_THRESHOLD_ = 268435456
test: export MALLOC_TRIM_THRESHOLD_ = 1073741824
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
	$(BIN)/pip install --no-compile -e ".$(if $(filter run,$*),,[$*])" "$(TORCH)"
	touch $@
