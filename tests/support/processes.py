"""Real servers, workers and Redis on loopback, for the tests and the benchmarks."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")


def chromium_path():
    return next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)


def launch_chromium(playwright):
    flags = ["--disable-background-networking", "--disable-gpu"]
    return playwright.chromium.launch(executable_path=chromium_path(), args=flags)


def require(program):
    import pytest  # the benchmarks do without it

    if not shutil.which(program):
        (pytest.fail if os.environ.get("NO_SKIPS") else pytest.skip)(f"needs {program}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60, pause=0.05):
    """The limit only keeps a broken run from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value


class Process:
    def __init__(self, command, environment, log):
        self.log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                command, env=environment, stdout=file, stderr=file, cwd=log.parent
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, pattern):
        def found():
            assert self.popen.poll() is None, self.output
            return re.search(pattern, self.output)

        return until(found)

    def family(self):
        process = psutil.Process(self.popen.pid)
        return [process, *process.children(recursive=True)]

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        try:
            return self.popen.wait(30)
        finally:
            self.popen.kill()


class Lab(ExitStack):
    """Processes that share one home folder, and end with it."""

    def __init__(self, **settings):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.environment = {k: v for k, v in os.environ.items() if "TANGENTSCOPE_" not in k}
        paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        self.environment |= {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
        self.environment |= _variables({"home": self.folder, "threads": 1} | settings)
        self._count = 0
        self.redis_port = free_port()
        self.redis_url = f"redis://127.0.0.1:{self.redis_port}/0"

    def start(self, *command, **settings):
        self._count += 1
        log = self.folder / f"{self._count}.log"
        process = Process(list(map(str, command)), self.environment | _variables(settings), log)
        self.callback(process.stop)
        return process

    def tangentscope(self, *arguments, **settings):
        return self.start(sys.executable, "-m", "tangentscope", *arguments, **settings)

    def redis(self, *options):
        where = ("--bind", "127.0.0.1", "--port", self.redis_port, "--dir", self.folder)
        process = self.start("redis-server", *where, "--save", "", *options)
        process.wait_for("Ready to accept")
        return process

    def serve(self, *arguments, **settings):
        process = self.tangentscope("serve", "--port", 0, *arguments, **settings)
        process.url = process.wait_for(r"is at (\S+)")[1]
        process.http = self.enter_context(
            httpx.Client(base_url=process.url, timeout=120, trust_env=False)
        )
        return process

    def api(self, *arguments, **settings):
        return self.serve("--redis", self.redis_url, "--no-dashboard", *arguments, **settings)

    def workers(self, count, *arguments, **settings):
        command = ("worker", "--redis", self.redis_url, *arguments)
        started = [self.tangentscope(*command, **settings) for _ in range(count)]
        for process in started:
            process.wait_for("Worker ready")
        return started


def metric(http, name):
    line = re.search(rf"^tangentscope_{re.escape(name)} (\S+)", http.get("/metrics").text, re.M)
    return float(line[1])


def finished(http, job, seconds=60):
    def ended():
        state = http.get(f"/jobs/{job['id']}").json()
        return state if state["status"] not in ("queued", "running") else None

    return until(ended, seconds)


def _variables(settings):
    return {f"TANGENTSCOPE_{name.upper()}": str(value) for name, value in settings.items()}
