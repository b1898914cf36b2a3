"""Jobs over task servers on loopback."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bench.build import cargo_build
from bench.data import MB
from bench.harness import (
    Bench,
    Failure,
    Row,
    Target,
    Timing,
    Workload,
    at_most,
    children_cpu_seconds,
    cost,
)
from bench.peers import OUT, Contender
from bench.suites.events import events
from bench.suites.headline import JOBS, some_words


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def servers(bench: Bench, slots: list[int]) -> Iterator[list[str]]:
    """Starts a server for each count of slots, and yields the flags that send a job to them."""
    addresses = []
    secret = ["--secret-file", str(bench.work / "secret")]
    with ExitStack() as stack:
        for index, count in enumerate(slots):
            addresses.append(free_address())
            ports = f"--listen {addresses[-1]} --status-listen {free_address()}"
            serve = bench.plimsoll(f"serve {ports} --cores {count} --tmpdir tmp/{index}", *secret)
            log = stack.enter_context((bench.work / f"server-{index}.log").open("wb"))
            server = subprocess.Popen(
                serve.words, cwd=bench.work, env=bench.environment, stderr=log
            )
            stack.enter_context(server)
            stack.callback(server.terminate)
            await_answer(bench, bench.plimsoll(f"status --nodes {addresses[-1]}", *secret))
        yield ["--nodes", ",".join(addresses), *secret]


def await_answer(bench: Bench, status: Contender) -> None:
    deadline = time.monotonic() + 20
    while True:
        try:
            bench.run(status)
            return
        except Failure:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def unequal_servers(bench: Bench) -> Row:
    slots, tasks, task_seconds = [1, 2, 4], 70, 0.5
    source = bench.data.made("70-tasks.txt", lambda path: path.write_text("a line\n" * 70_000))
    expected = bench.expected(Contender("cat", ["cat", str(source)]))
    with servers(bench, slots) as nodes:
        job = f"run --map-tasks {tasks} --mapper 'sleep {task_seconds}; cat' -o {OUT} -i"
        [ours] = bench.race([(bench.plimsoll(job, source, *nodes), expected)])
    return cost(ours, Timing(tasks * task_seconds / sum(slots), 0, "ideal"), ceiling=1.15)


def sort_on_two(bench: Bench) -> Row:
    job = JOBS["sort-random"]

    def to_file(name: str, *more: str) -> Contender:
        return replace(job.ours(bench, "-o", OUT, *more), name=name, to_stdout=False)

    alone = to_file("one process", "--cores", "2")
    expected = job.expected(bench)
    with servers(bench, [1, 1]) as nodes:
        ours, base = bench.race([(to_file("", *nodes), expected), (alone, expected)])
    return cost(ours, base, ceiling=1.3)


def planner_share(packing: str, bench: Bench) -> Row:
    """The planner's part of all CPU time, where the nodes see the input and the output."""
    job, flags = JOBS["sort-urls"], ""
    source, expected = job.source(bench.data), job.expected(bench)
    if packing == "csv":
        source, flags = events(bench.data, "csv"), "--csv -s -k2,2"
        # Only the last column is ever quoted.
        expected = bench.expected(bench.peers.gnu_sort(source, "-s", "-t,", "-k2,2"))
    if packing == "gzip":
        source = bench.data.filtered(source, ".gz", "gzip -1")
    before = children_cpu_seconds()
    with servers(bench, [1, 1]) as nodes:
        ours = replace(bench.plimsoll(f"sort {flags} -o {OUT}", source, *nodes), to_stdout=False)
        planner = bench.run(ours, warm=bench.warms)
    total = children_cpu_seconds() - before
    bench.check(ours, expected)
    share = 100 * planner.cpu_seconds / total
    return Row(planner.with_cpu(), f"all {total:.2f} s CPU", share, goal=at_most(5, "%"))


def gzip_files_on_many_cores(bench: Bench) -> Row:
    job = JOBS["count-files"]
    words = some_words(bench.data)

    def make(folder: Path) -> None:
        folder.mkdir()
        split = ["split", "-n", "l/32", "--filter", "gzip -1 >$FILE.gz", str(words)]
        subprocess.run(split, cwd=folder, check=True)

    source, expected = bench.data.made(f"{words.stem}-in-32-gzip", make), job.expected(bench)
    many, few = (
        bench.plimsoll("", *job.arguments, source, "--cores", cores, name=f"{cores} cores")
        for cores in ("64", "2")
    )
    ours, base = bench.race([(many, expected), (few, expected)])
    return cost(ours, base, ceiling=1.3)


@cache
def simulation() -> dict[str, float]:
    """The real driver sorts 100 TB on 1,000 unequal nodes that do not exist, ten of which fail."""
    simulator = cargo_build("--example", "simulate")
    # A direct child would inherit the peak memory of this process.
    command = ["sh", "-c", '"$0"; exit', str(simulator)]
    figures: dict[str, float] = json.loads(subprocess.check_output(command))
    return figures


def simulated(name: str, unit_size: float, goal: Target, _: Bench) -> Row:
    figures = simulation()
    return Row(f"{figures['tasks']:,} tasks", "", figures[name] / unit_size, goal=goal)


def workloads() -> dict[str, Workload]:
    return {
        "unequal-servers": unequal_servers,
        "sort-on-two": sort_on_two,
        "gzip-64-cores": gzip_files_on_many_cores,
        "planner-share": partial(planner_share, "plain"),
        "planner-share-csv": partial(planner_share, "csv"),
        "planner-share-gzip": partial(planner_share, "gzip"),
        "simulated-makespan": partial(simulated, "makespan_over_ideal", 1, at_most(1.15)),
        "simulated-planner-load": partial(simulated, "planner_cores", 1, at_most(1, " cores")),
        "simulated-memory": partial(simulated, "peak_bytes", MB, at_most(2000, " MB")),
    }
