from concurrent.futures import ThreadPoolExecutor

import puppet
import pytest


@pytest.fixture(scope="session")
def start_service(request):
    """One API with one worker, on the embedded store or on a real Redis."""

    def start(lab, store):
        if store == "embedded":
            return lab.serve("--no-dashboard", *puppet.OPTION)
        request.getfixturevalue("needs_redis")
        lab.redis()
        lab.workers(1, *puppet.OPTION)
        return lab.api()

    return start


@pytest.fixture
def later():
    """Runs a call in the background, and gives its future."""
    pool = ThreadPoolExecutor(16)
    yield pool.submit
    pool.shutdown(wait=False)
