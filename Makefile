PYTHON ?= python3
# The release that the figures in the docs were measured with.
TORCH ?= torch==2.13.0
BIN := .venv/bin
# pip skips compiling, which takes minutes, so Python must keep the bytecode of what it imports.
# Otherwise every start takes three times as long.
export PYTHONDONTWRITEBYTECODE =

.PHONY: run test quick floors lint docs benchmarks

run: .venv/with-run
	$(BIN)/tangentscope serve $(ARGS)

# Each of the two processes keeps to one core, and keeps its memory between large arrays.
test quick floors: export OMP_NUM_THREADS = 1
test quick floors: export MALLOC_MMAP_THRESHOLD_ = 268435456
test quick floors: export MALLOC_TRIM_THRESHOLD_ = 1073741824
PYTEST = pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# The library and the command line, without the service, the page, training or the paper's figures.
QUICK := tests/core tests/solvers tests/formats tests/diagnostics tests/plots \
	tests/cures/test_repair_data.py tests/cures/test_stabilize_spaces.py \
	tests/models/test_own_models.py tests/models/test_checkpoints.py \
	tests/cli/test_commands.py tests/cli/test_table.py tests/test_public_names.py \
	--ignore tests/core/test_on_a_device.py --ignore tests/diagnostics/test_symmetrize.py

test: .venv/with-test
	$(BIN)/$(PYTEST)

quick: .venv/with-test
	$(BIN)/$(PYTEST) $(QUICK)

# With the released programs, and a file each for the service, the page, repair, DDP, Flax and ONNX.
floors: .venv/floors/ready
	.venv/floors/bin/$(PYTEST) $(QUICK) tests/test_released.py \
		tests/backend/test_own_setups.py tests/dashboard/test_assess.py tests/cures/test_repair.py \
		tests/models/test_two_processes.py tests/models/test_flax.py \
		tests/models/test_onnx.py tests/cures/test_stabilize_files.py

# The lowest version of each dependency that pyproject.toml allows, torch among them.
.venv/floors/ready: .venv/with-test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --resolution lowest-direct -e ".[test,fno]"
	touch $@

# mypy follows the relative imports only if the root goes by the package's name.
lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	root=$$(mktemp -d) && trap 'rm -r "$$root"' EXIT && ln -s "$(CURDIR)" "$$root/tangentscope" \
		&& MYPYPATH="$$root" $(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Any warning fails the build. It starts afresh, since the reference follows the code.
docs: .venv/with-docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "The manual is at build/docs/index.html"

benchmarks: .venv/with-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile -e ".$(if $(filter run,$*),,[$*])" "$(TORCH)"
	touch $@
