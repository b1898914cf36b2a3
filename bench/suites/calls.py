"""Each Python call on the table of orders, beside the same in plain Python."""

import sys
from dataclasses import replace
from functools import partial

from bench.functions.calls_by_hand import CALLS
from bench.harness import Bench, Row, Workload, at_most
from bench.peers import OUT
from bench.suites.corners import SIZES, lag
from bench.suites.functions import module, python_with_plimsoll

# What a job on ten records may take.
START_UP = at_most(200, " ms behind")
SHAPES = {"read_csv": "orders-csv", "read_jsonl": "orders-jsonl"}


def race(call: str, size: int, bench: Bench) -> Row:
    arguments = call, bench.data.lines(SHAPES.get(call, "orders"), size), OUT
    ours = module("", python_with_plimsoll(), "calls_with_plimsoll", *arguments)
    by_hand = module("by hand", sys.executable, "calls_by_hand", *arguments)
    return replace(lag(*bench.against_peers(ours, [by_hand], call != "shuffle")), goal=START_UP)


def workloads() -> dict[str, Workload]:
    return {f"{call}/{size}": partial(race, call, SIZES[size]) for size in SIZES for call in CALLS}
