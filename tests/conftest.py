import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import own_code
import pytest
import torch
from processes import Lab, chromium_path

# The tests run JAX's programs once or twice, which does not repay optimising them.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# Each of the two processes takes the next file when it is free, so the long files go first.
LONG_FIRST = ("dashboard", "backend", "test_examples.py", "grades", "models", "cli", "diagnostics")


def pytest_collection_modifyitems(items):
    def rank(item):
        top = item.path.relative_to(Path(__file__).parent).parts[0]
        return LONG_FIRST.index(top) if top in LONG_FIRST else len(LONG_FIRST)

    items.sort(key=rank)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TANGENTSCOPE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def shared_server():
    """An API without the page, for the tests that neither break it nor leave it busy."""
    with Lab() as lab:
        yield lab.serve("--no-dashboard", *own_code.OPTIONS)


@pytest.fixture
def tf32():
    switch = torch.backends.cuda.matmul
    before, switch.fp32_precision = switch.fp32_precision, "tf32"
    yield
    switch.fp32_precision = before


def _require(found, program):
    if not found:
        text = f"needs {program}: `sudo apt install {program}`, or your system's package of it"
        (pytest.fail if os.environ.get("NO_SKIPS") else pytest.skip)(text)


@pytest.fixture(scope="session")
def needs_redis():
    _require(shutil.which("redis-server"), "redis-server")


@pytest.fixture(scope="session")
def needs_chromium():
    _require(chromium_path(), "chromium")


@pytest.fixture(scope="session")
def needs_neuralop():
    if not (find_spec("neuralop") or os.environ.get("NO_SKIPS")):
        pytest.skip("needs the fno extra: `pip install -e '.[fno]'`")
