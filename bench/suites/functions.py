"""Jobs written as Python functions and as Rust closures."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.build import ROOT, cargo_build
from bench.data import Data
from bench.harness import Bench, Row, Target, Workload, at_most, duration, speedup
from bench.peers import OUT, Contender, cores
from bench.suites.events import events
from bench.suites.headline import some_words
from bench.suites.verbs import events_and_users

INPUTS: dict[str, Callable[[Data], Path]] = {
    "words": some_words,
    "totals": lambda data: events(data, "jsonl"),
    "sessions": lambda data: events_and_users(data)[0],
}
TEN_RECORDS = ROOT / "bench/functions/ten_records.py"
PYTHON_GOALS = {"words": 2, "totals": 2, "sessions": 3}


def install(*requirements: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *requirements], check=True)


@functools.cache
def python_with_plimsoll() -> str:
    """`PLIMSOLL_BENCH_PYTHON` names one that has it. Otherwise this tree's wheel is built."""
    if given := os.environ.get("PLIMSOLL_BENCH_PYTHON"):
        return given
    install("-C", "portable=false", ROOT)
    return sys.executable


@functools.cache
def install_peers() -> None:
    # They are large, and no other suite needs them. Spark needs Java too.
    install("-r", ROOT / "bench/functions/requirements.txt")


@functools.cache
def closures() -> str:
    """`PLIMSOLL_BENCH_CLOSURES` names a build of `closures.rs`. Otherwise one is made."""
    return os.environ.get("PLIMSOLL_BENCH_CLOSURES") or str(cargo_build("--example", "closures"))


def module(name: str, python: str, tool: str, *arguments: object) -> Contender:
    words = ["env", f"PYTHONPATH={ROOT}", python, "-m", f"bench.functions.{tool}"]
    return Contender(name, [*words, *map(str, arguments)], to_stdout=False)


def in_python(job: str, bench: Bench) -> Row:
    arguments = job, INPUTS[job](bench.data), OUT
    if bench.times_peers:
        install_peers()
    peers = [
        module("one process", sys.executable, "by_hand", 1, *arguments),
        module("multiprocessing", sys.executable, "by_hand", cores(), *arguments),
        module("Dask bag", sys.executable, "with_dask", *arguments),
        module("PySpark", sys.executable, "with_spark", *arguments),
    ]
    ours = module("", python_with_plimsoll(), "with_plimsoll", *arguments)
    return speedup(bench.against_peers(ours, peers, ordered=False), goal=Target(PYTHON_GOALS[job]))


def in_rust(job: str, bench: Bench) -> Row:
    arguments = [job, str(INPUTS[job](bench.data)), OUT]
    ours = Contender("", [closures(), "plimsoll", *arguments], to_stdout=False)
    rayon = Contender("rayon", [closures(), "rayon", *arguments], to_stdout=False)
    return speedup(bench.against_peers(ours, [rayon], ordered=False), goal=Target(1))


def ten_records(bench: Bench) -> Row:
    program = Contender("", [python_with_plimsoll(), str(TEN_RECORDS)])
    best = min(bench.run(program) for _ in range(3 * bench.repeats))
    return Row(best.with_cpu(), "", best.seconds, goal=at_most(0.2, " s"))


def ten_records_again(bench: Bench) -> Row:
    bench.run(Contender("", [python_with_plimsoll(), str(TEN_RECORDS), "51"]))
    seconds = float((bench.work / OUT).read_text())
    return Row(duration(seconds), "", seconds * 1000, goal=at_most(20, " ms"))


def workloads() -> dict[str, Workload]:
    return {
        **{f"python-{job}": functools.partial(in_python, job) for job in INPUTS},
        "python-ten-records": ten_records,
        "python-ten-records-again": ten_records_again,
        **{f"rust-{job}": functools.partial(in_rust, job) for job in INPUTS},
    }
