"""Runs a job on ten records. Given a number, prints the median time of so many more."""

import sys
import time

import plimsoll


def run_job(offset: int) -> float:
    start = time.perf_counter()
    counts = plimsoll.from_items(range(10)).map(lambda n: n + offset).count_by(lambda n: n % 2)
    assert counts.collect() == [(0, 5), (1, 5)]
    return time.perf_counter() - start


run_job(0)
if sys.argv[1:]:
    times = sorted(map(run_job, range(1, int(sys.argv[1]) + 1)))
    print(times[len(times) // 2])
