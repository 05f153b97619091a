"""Clocks and memory readings."""

import statistics
import time


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def median_seconds(call, repeats):
    return statistics.median(seconds(call) for _ in range(repeats))


def medians_in_turns(calls, repeats):
    """After one round to warm up. They take turns, since a shared machine's speed drifts."""
    rounds = [[seconds(call) for call in calls] for _ in range(1 + repeats)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def mebibytes(*processes):
    """Resident memory of these processes and their children."""
    return sum(p.memory_info().rss for each in processes for p in each.family()) / 2**20
