"""Clocks and memory readings."""

import statistics
import time


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def median_seconds(call, repeats):
    return statistics.median(seconds(call) for _ in range(repeats))


def mebibytes(*processes):
    """Resident memory of these processes and their children."""
    return sum(p.memory_info().rss for each in processes for p in each.family()) / 2**20
